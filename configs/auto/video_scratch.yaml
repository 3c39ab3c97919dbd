# What `reelkit --data DIR` starts from for videos when it cannot download: a small ResNet on sheets of motion.
_base_: ../base/video.yaml
model_name: motion_resnet

MODEL:
  framework: Recognizer2D
  backbone: {name: ResNet, depth: 18, width: 32, blocks: [1, 1, 1]}
  head: {name: TSNHead, num_classes: 400, in_channels: 128, drop_ratio: 0.1, ls_eps: 0.05}

DATASET: {batch_size: 6}

PIPELINE:
  train:
    sample: {name: MomentSampler, num_seg: 3}
    transform:
      - MotionSheets: {moments: 2, size: 112}
      - Image2Array:
      - Normalization: &centred {mean: [0.5, 0.5, 0.5], std: [0.25, 0.25, 0.25]}
  valid: &evaluation
    sample: {name: MomentSampler, num_seg: 12, valid_mode: true}
    transform:
      - MotionSheets: {moments: 8, size: 112}
      - Image2Array:
      - Normalization: *centred
  test: *evaluation

OPTIMIZER:
  name: AdamW
  weight_decay: 0.05
  learning_rate:
    {name: CustomWarmupCosineDecay, iter_step: true, warmup_epochs: 0.5, warmup_start_lr: 2e-4, cosine_base_lr: 2e-3}
epochs: 30
