# What `reelkit --data DIR` starts from for videos. It adds the descriptors that the budget pays for.
model_name: video_descriptors

MODEL:
  framework: RecognizerKernels
  backbone: {name: Kernels, landmarks: 1, descriptors: &descriptors [{name: Histograms}]}
  head: {name: ImageHead, num_classes: 400, in_channels: 1, drop_ratio: 0}

DATASET: {batch_size: 4, num_workers: 8, cache: auto}

PIPELINE:
  train: &describe
    transform:
      - Describe: {descriptors: *descriptors}
  valid: *describe
  test: *describe

LINEAR_FIT: {}

# For training the last layer further, with `-w` and `-o LINEAR_FIT=null`.
OPTIMIZER:
  name: AdamW
  weight_decay: 0.0
  learning_rate:
    {name: CustomWarmupCosineDecay, iter_step: true, warmup_epochs: 1, warmup_start_lr: 1e-6, cosine_base_lr: 1e-5}
epochs: 5
