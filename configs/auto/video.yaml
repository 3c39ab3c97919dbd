# What `reelkit --data DIR` starts from for videos: frozen networks on scenes and on sheets of motion.
_base_: ../base/video.yaml
model_name: two_stream

MODEL:
  framework: RecognizerTwoStream
  scenes: 2
  moments: 8
  backbone: {name: DINOv2, pretrained: facebook/dinov2-small, pooling: class_and_mean, frozen_blocks: 11}
  second_backbone: {name: ResNet, depth: 18, pretrained: timm/resnet18.a1_in1k, frozen_stages: 3}
  head: {name: ImageHead, num_classes: 400, in_channels: 2816, drop_ratio: 0}

DATASET: {batch_size: 4, cache: false}

PIPELINE:
  train:
    sample: {name: MomentSampler, num_seg: 16}
    transform: &pictures
      - MotionSheets: {scenes: 2, moments: 8, size: 224}
      - Image2Array:
      - Normalization: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  valid: &evaluation
    sample: {name: MomentSampler, num_seg: 16, valid_mode: true}
    transform: *pictures
  test: *evaluation

LINEAR_FIT: {mirror: true}

# For fine-tuning afterwards, with `-w` and `-o LINEAR_FIT=null`.
OPTIMIZER:
  name: AdamW
  weight_decay: 0.05
  learning_rate:
    {name: CustomWarmupCosineDecay, iter_step: true, warmup_epochs: 1, warmup_start_lr: 1e-6, cosine_base_lr: 1e-5}
epochs: 5
