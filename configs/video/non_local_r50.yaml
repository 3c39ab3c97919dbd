# ResNet-50 with five non-local blocks, from ImageNet weights. Each place attends to all places of all frames.
_base_: tsn_r50.yaml
model_name: non_local_r50

MODEL:
  backbone: {name: ResNetNonLocal, depth: 50, num_seg: 8, pretrained: timm/resnet50.a1_in1k}
