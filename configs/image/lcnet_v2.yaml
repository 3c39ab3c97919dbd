# PP-LCNetV2 on ImageNet, from scratch.
_base_: ../base/image.yaml
model_name: lcnet_v2

MODEL:
  framework: Recognizer2D
  backbone: {name: PPLCNetV2, class_num: 1000}
  head: {name: MoViNetHead, ls_eps: 0.1}

OPTIMIZER:
  weight_decay: {value: 4e-5}
epochs: 360
