# PP-TSMv2, with attention over frames.
# It starts from scratch; docs/models.md names the ImageNet weights for `pretrained`.
_base_: ../base/video.yaml
model_name: pptsm_v2

MODEL:
  framework: Recognizer2D
  backbone: {name: PPTSM_v2, num_seg: 8, class_num: 400, use_temporal_att: true}
  head: {name: MoViNetHead}

MIX: {name: Mixup, alpha: 0.2}
epochs: 120
