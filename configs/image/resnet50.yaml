# ResNet-50 on ImageNet, from scratch. To fine-tune it, add `pretrained: timm/resnet50.a1_in1k` to the backbone.
_base_: ../base/image.yaml
model_name: resnet50

MODEL:
  framework: ImageRecognizer
  backbone: {name: ResNet, depth: 50}
  head: {name: ImageHead, num_classes: 1000, in_channels: 2048, drop_ratio: 0}
