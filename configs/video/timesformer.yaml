# TimeSformer on 8 frames, started from an image ViT-B/16. The test takes 3 crops.
_base_: ../base/video.yaml
model_name: timesformer

MODEL:
  framework: RecognizerTransformer
  backbone:
    name: VisionTransformer
    pretrained: google/vit-base-patch16-224
    attention_type: divided_space_time
    num_seg: 8
    qkv_bias: true
    epsilon: 1e-6
  head: {name: TimeSformerHead, num_classes: 400, in_channels: 768}

DATASET: {batch_size: 2}
GRADIENT_ACCUMULATION: {global_batch_size: 64}

PIPELINE:
  train:
    transform:
      - JitterScale: {min_size: 256, max_size: 320}
      - RandomCrop: {target_size: 224}
      - RandomFlip:
      - Normalization: &centred {mean: [0.5, 0.5, 0.5], std: [0.5, 0.5, 0.5]}
      - Image2Array: {data_format: cthw}
  valid:
    transform:
      - Scale: {short_size: 256, fixed_ratio: false}
      - CenterCrop: {target_size: 224}
      - Normalization: *centred
      - Image2Array: {data_format: cthw}
  test:
    transform:
      - Scale: {short_size: 224, fixed_ratio: false}
      - UniformCrop: {target_size: 224}
      - Normalization: *centred
      - Image2Array: {data_format: cthw}

OPTIMIZER:
  learning_rate: {name: MultiStepDecay, learning_rate: 0.005, milestones: [11, 14]}

epochs: 15
