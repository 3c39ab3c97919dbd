# TSM on an ImageNet ResNet-18 at 128 pixels: small enough to fine-tune on a laptop's CPU.
_base_: ../base/video.yaml
model_name: tsm_r18

MODEL:
  framework: Recognizer2D
  backbone: {name: ResNetTSM, depth: 18, num_seg: 8, pretrained: timm/resnet18.a1_in1k, frozen_stages: 1}
  head: {name: TSNHead, num_classes: 400, in_channels: 512, drop_ratio: 0.2, ls_eps: 0.1}

DATASET: {batch_size: 4}

# Frames at a fixed interval, since frames spread over each video would hide how fast things move.
PIPELINE:
  train:
    sample: {num_seg: 1, seg_len: 8, frame_interval: 3, select_left: false}
    transform:
      - MultiScaleCrop: {target_size: 128, scales: [1, 0.875], fix_crop: false}
      - RandomFlip: # Remove it if left and right tell the class.
      - Image2Array:
      - Normalization: &imagenet {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  valid: &evaluation
    sample: {num_seg: 2, seg_len: 8, frame_interval: 3, select_left: false}
    transform:
      - Scale: {short_size: 128, fixed_ratio: false}
      - CenterCrop: {target_size: 128}
      - Image2Array:
      - Normalization: *imagenet
  test: *evaluation

OPTIMIZER:
  name: AdamW
  weight_decay: 0.05
  lr_factors: {backbone: 0.3}
  learning_rate:
    {name: CustomWarmupCosineDecay, iter_step: true, warmup_epochs: 1, warmup_start_lr: 5e-4, cosine_base_lr: 3e-3}

epochs: 18
