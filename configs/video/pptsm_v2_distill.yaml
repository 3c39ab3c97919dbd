# Mutual learning: PP-TSMv2 and a TSM ResNet-50 each fit the labels and each other. The student is what is tested.
_base_: ../base/video.yaml
model_name: pptsm_v2_distill

MODEL:
  framework: RecognizerDistillation
  freeze_params_list: [false, false]
  models:
    - Teacher:
        backbone: {name: ResNetTSM, depth: 50, num_seg: 8, pretrained: timm/resnet50.a1_in1k}
        head: {name: TSMHead, num_classes: 400, in_channels: 2048}
    - Student:
        backbone: {name: PPTSM_v2, num_seg: 8, class_num: 400, use_temporal_att: true}
        head: {name: MoViNetHead}
  loss:
    Train:
      - {name: DistillationCELoss, model_name_pairs: [Student, GroundTruth]}
      - {name: DistillationCELoss, model_name_pairs: [Teacher, GroundTruth]}
      - {name: DistillationDMLLoss, model_name_pairs: [Student, Teacher]}
    Val:
      - {name: DistillationCELoss, model_name_pairs: [Student, GroundTruth]}

DATASET: {batch_size: 8}
OPTIMIZER:
  learning_rate: {cosine_base_lr: 0.005}
MIX: {name: Mixup, alpha: 0.2}
epochs: 120
