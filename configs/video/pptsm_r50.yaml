# PP-TSM ResNet-50. It starts from scratch; docs/weights.md names the ImageNet weights for `pretrained`.
_base_: ../base/video.yaml
model_name: pptsm_r50

MODEL:
  framework: Recognizer2D
  backbone: {name: ResNetTweaksTSM, depth: 50, num_seg: 8}
  head: {name: ppTSMHead, num_classes: 400, in_channels: 2048, drop_ratio: 0.5, ls_eps: 0.1}

MIX: {name: Mixup, alpha: 0.2}
PRECISEBN: {preciseBN_interval: 5, num_iters_preciseBN: 200}
