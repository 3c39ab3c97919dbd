# What `reelkit --data DIR` starts from for skeletons. It fills in their joints, and adds more descriptors.
_base_: video_descriptors.yaml
model_name: skeleton_descriptors

MODEL:
  backbone: {descriptors: &descriptors [{name: Positions}]}

# A sequence that cannot be used is a mistake in how it was saved, and others may have it too.
DATASET: {max_unreadable: 0}

PIPELINE:
  train: &describe
    transform:
      - Describe: {descriptors: *descriptors}
  valid: *describe
  test: *describe
