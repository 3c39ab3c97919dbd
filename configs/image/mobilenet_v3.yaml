# MobileNetV3-Large on ImageNet, from scratch.
_base_: ../base/image.yaml
model_name: mobilenet_v3

MODEL:
  framework: Recognizer2D
  backbone: {name: MobileNetV3, size: large, class_num: 1000}
  head: {name: MoViNetHead, ls_eps: 0.1}

OPTIMIZER:
  weight_decay: {value: 2e-5}
epochs: 360
