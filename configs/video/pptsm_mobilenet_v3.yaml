# PP-TSM on MobileNetV3-Large. It starts from scratch; docs/models.md names the ImageNet weights for `pretrained`.
_base_: pptsm_mobilenet_v2.yaml
model_name: pptsm_mobilenet_v3

MODEL:
  backbone: {name: PPTSM_MobileNetV3, num_seg: 8, class_num: 400}
