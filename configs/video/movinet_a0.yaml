# MoViNet-A0 from scratch, on 50 frames of 172 x 172.
_base_: ../base/video.yaml
model_name: movinet_a0

MODEL:
  framework: MoViNetRecognizerFrame
  backbone: {name: MoViNet, model_type: A0, causal: false, num_classes: 400}
  head: {name: MoViNetHead}

PIPELINE:
  train:
    sample: {num_seg: 50}
    transform:
      - Scale: {short_size: 192, fixed_ratio: false}
      - MultiScaleCrop: {target_size: 172}
      - RandomFlip:
      - Image2Array:
      - Normalization: &imagenet {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  valid: &evaluation
    sample: {num_seg: 50}
    transform:
      - Scale: {short_size: 192, fixed_ratio: false}
      - CenterCrop: {target_size: 172}
      - Image2Array:
      - Normalization: *imagenet
  test: *evaluation

OPTIMIZER:
  name: RMSProp
  momentum: 0.9
  rho: 0.9
  epsilon: 1.0
  weight_decay: {name: L2, value: 3e-5}
  learning_rate:
    {name: CustomWarmupCosineDecay, iter_step: true, warmup_epochs: 10, warmup_start_lr: 0.001, cosine_base_lr: 0.25}

epochs: 160
