# SlowFast 4x16 from scratch: 4 slow and 32 fast frames out of 64. The test takes 10 clips x 3 crops.
_base_: ../base/video.yaml
model_name: slowfast_r50

MODEL:
  framework: Recognizer3D
  backbone: {name: ResNetSlowFast, depth: 50, alpha: 8, beta: 8, width_per_group: 64, fusion_kernel_sz: 5}
  head:
    {name: SlowFastHead, num_classes: 400, alpha: 8, beta: 8, width_per_group: 64, num_frames: 32, crop_size: 224}

DATASET:
  batch_size: 8
  train: {format: SFVideoDataset}
  valid: {format: SFVideoDataset}
  test: {format: SFVideoDataset, num_ensemble_views: 10, num_spatial_crops: 3}

PIPELINE:
  train:
    decode:
    sample:
    decode_sampler: {name: DecodeSampler, num_frames: 32, sampling_rate: 2}
    transform:
      - JitterScale: {min_size: 256, max_size: 320}
      - MultiCrop: {target_size: 224}
      - RandomFlip:
      - Image2Array: {transpose: false}
      - Normalization: &grey {mean: [0.45, 0.45, 0.45], std: [0.225, 0.225, 0.225], tensor_shape: [1, 1, 1, 3]}
      - PackOutput: {alpha: 8}
  valid: &evaluation
    decode:
    sample:
    decode_sampler: {name: DecodeSampler, num_frames: 32, sampling_rate: 2, test_mode: true}
    transform:
      - JitterScale: {min_size: 256, max_size: 256}
      - MultiCrop: {target_size: 256, test_mode: true}
      - Image2Array: {transpose: false}
      - Normalization: *grey
      - PackOutput: {alpha: 8}
  test: *evaluation

OPTIMIZER:
  learning_rate: {warmup_epochs: 34, warmup_start_lr: 0.01, cosine_base_lr: 0.1}
PRECISEBN: {preciseBN_interval: 10, num_iters_preciseBN: 200}
epochs: 196
val_interval: 10
