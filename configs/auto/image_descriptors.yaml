# What `reelkit --data DIR` starts from for images. It adds the descriptors that the budget pays for.
_base_: video_descriptors.yaml
model_name: image_descriptors

MODEL:
  backbone: {descriptors: &descriptors [{name: Texture}]}

PIPELINE:
  train: &describe
    transform:
      - Describe: {descriptors: *descriptors, still: true}
  valid: *describe
  test: *describe
