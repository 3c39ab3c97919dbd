# TSM ResNet-50, from ImageNet weights.
_base_: ../base/video.yaml
model_name: tsm_r50

MODEL:
  framework: Recognizer2D
  backbone: {name: ResNetTSM, depth: 50, num_seg: 8, pretrained: timm/resnet50.a1_in1k}
  head: {name: TSMHead, num_classes: 400, in_channels: 2048, drop_ratio: 0.5}

OPTIMIZER:
  grad_clip: {name: ClipGradByGlobalNorm, value: 20}
epochs: 50
