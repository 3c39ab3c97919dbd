# ShuffleNetV2 1.0x on ImageNet, from scratch.
_base_: ../base/image.yaml
model_name: shufflenet_v2

MODEL:
  framework: Recognizer2D
  backbone: {name: ShuffleNetV2, scale: 1.0, class_num: 1000}
  head: {name: MoViNetHead}

OPTIMIZER:
  weight_decay: {value: 4e-5}
epochs: 240
