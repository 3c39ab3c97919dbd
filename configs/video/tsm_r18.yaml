# TSM on an ImageNet ResNet-18 at 112 pixels: small enough to fine-tune on a laptop's CPU.
_base_: ../base/video.yaml
model_name: tsm_r18

MODEL:
  framework: Recognizer2D
  backbone: {name: ResNetTSM, depth: 18, num_seg: 8, pretrained: timm/resnet18.a1_in1k}
  head: {name: TSNHead, num_classes: 400, in_channels: 512, drop_ratio: 0.2, ls_eps: 0.1}

DATASET: {batch_size: 4}

PIPELINE:
  train:
    transform:
      - MultiScaleCrop: {target_size: 112, scales: [1, 0.875, 0.75], fix_crop: false}
      - RandomFlip: # Remove it if left and right tell the class.
      - Image2Array:
      - Normalization: &imagenet {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  valid: &evaluation
    transform:
      - Scale: {short_size: 120, fixed_ratio: false}
      - CenterCrop: {target_size: 112}
      - Image2Array:
      - Normalization: *imagenet
  test: *evaluation

OPTIMIZER:
  name: AdamW
  weight_decay: 0.05
  learning_rate:
    {name: CustomWarmupCosineDecay, iter_step: true, warmup_epochs: 1, warmup_start_lr: 1e-4, cosine_base_lr: 1e-3}

epochs: 25
