# ResNeXt-50 (32x4d) on ImageNet, from scratch.
_base_: resnet50.yaml
model_name: resnext50

MODEL:
  backbone: {name: ResNeXt, depth: 50, groups: 32, group_width: 4}
