# TSN ResNet-50, from ImageNet weights. It averages over frames, so it cannot see the order of events.
_base_: ../base/video.yaml
model_name: tsn_r50

MODEL:
  framework: Recognizer2D
  backbone: {name: ResNet, depth: 50, pretrained: timm/resnet50.a1_in1k}
  head: {name: TSNHead, num_classes: 400, in_channels: 2048, drop_ratio: 0.4}

OPTIMIZER:
  grad_clip: {name: ClipGradByGlobalNorm, value: 40}
epochs: 100
