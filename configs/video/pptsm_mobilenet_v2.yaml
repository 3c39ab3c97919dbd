# PP-TSM on MobileNetV2. It starts from scratch; docs/models.md names the ImageNet weights for `pretrained`.
_base_: ../base/video.yaml
model_name: pptsm_mobilenet_v2

MODEL:
  framework: Recognizer2D
  backbone: {name: PPTSM_MobileNetV2, num_seg: 8, class_num: 400}
  head: {name: MoViNetHead}

MIX: {name: Mixup, alpha: 0.2}
PRECISEBN: {preciseBN_interval: 5, num_iters_preciseBN: 200}
