# ResNet-D 50 on ImageNet, from scratch, with label smoothing and mixup.
_base_: resnet50.yaml
model_name: resnet50_vd

MODEL:
  backbone: {name: ResNetD, depth: 50}
  head: {ls_eps: 0.1}

MIX: {name: Mixup, alpha: 0.2}
epochs: 200
