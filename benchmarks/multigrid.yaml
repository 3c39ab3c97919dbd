# tsm_r18, cut down so that eighteen trainings fit in half an hour of one core.
_base_: ../configs/video/tsm_r18.yaml

DATASET: {batch_size: 8, num_workers: 1}

# No RandomFlip: direction tells some of the classes.
PIPELINE:
  train:
    sample: {num_seg: 8, seg_len: 1, frame_interval: null}
    transform:
      - MultiScaleCrop: {target_size: 64, scales: [1, 0.875], fix_crop: false}
      - Image2Array:
      - Normalization: &imagenet {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
  valid: &evaluation
    sample: {num_seg: 8, seg_len: 1, frame_interval: null}
    transform:
      - Scale: {short_size: 64, fixed_ratio: false}
      - CenterCrop: {target_size: 64}
      - Image2Array:
      - Normalization: *imagenet
  test: *evaluation

epochs: 8
epoch_size: 600
