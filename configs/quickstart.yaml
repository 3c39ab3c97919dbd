# Which way does the disc move? The clips are generated on first use, and no single frame tells the class.
model_name: quickstart

MODEL:
  framework: Recognizer2D
  backbone: {name: ResNetTSM, depth: 18, width: 16, blocks: [2, 2], num_seg: 8}
  head: {name: TSNHead, num_classes: 4, in_channels: 32, drop_ratio: 0}

DATASET:
  batch_size: 16
  cache: auto
  train: {format: MotionDataset, root: data/quickstart, subset: train, samples: 320}
  valid: &validation {format: MotionDataset, root: data/quickstart, subset: val, samples: 100}
  test: *validation

# No RandomFlip: it would turn left into right.
PIPELINE:
  train:
    decode: {name: VideoDecoder}
    sample: {name: Sampler, num_seg: 8, seg_len: 1}
    transform:
      - Scale: {short_size: 52, fixed_ratio: false}
      - RandomCrop: {target_size: 48}
      - Image2Array:
      - Normalization: &centred {mean: [0.25, 0.25, 0.25], std: [0.25, 0.25, 0.25]}
  valid: &evaluation
    decode: {name: VideoDecoder}
    sample: {name: Sampler, num_seg: 8, seg_len: 1, valid_mode: true}
    transform:
      - Scale: {short_size: 52, fixed_ratio: false}
      - CenterCrop: {target_size: 48}
      - Image2Array:
      - Normalization: *centred
  test: *evaluation

OPTIMIZER:
  name: AdamW
  weight_decay: 0.05
  learning_rate:
    {name: CustomWarmupCosineDecay, iter_step: true, warmup_epochs: 0.5, warmup_start_lr: 1e-3, cosine_base_lr: 1e-2}

epochs: 15
keep_checkpoints: 2
