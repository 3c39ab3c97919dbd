# MobileNetV2 on ImageNet, from scratch.
_base_: ../base/image.yaml
model_name: mobilenet_v2

MODEL:
  framework: Recognizer2D
  backbone: {name: MobileNetV2, class_num: 1000}
  head: {name: MoViNetHead}

OPTIMIZER:
  weight_decay: {value: 4e-5}
epochs: 240
