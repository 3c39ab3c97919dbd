# PP-TSN ResNet-50. It starts from scratch; docs/weights.md names the ImageNet weights for `pretrained`.
_base_: ../base/video.yaml
model_name: pptsn_r50

MODEL:
  framework: Recognizer2D
  backbone: {name: ResNetTweaksTSN, layers: 50}
  head: {name: ppTSNHead, num_classes: 400, in_channels: 2048, drop_ratio: 0.4, ls_eps: 0.1}

MIX: {name: Mixup, alpha: 0.2}
epochs: 100
