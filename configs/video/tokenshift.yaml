# TokenShift: an image ViT-B/16 whose frames trade channels of their class tokens. It adds no weights.
_base_: timesformer.yaml
model_name: tokenshift

MODEL:
  backbone: {name: TokenShiftVisionTransformer, pretrained: google/vit-base-patch16-224, qkv_bias: true, epsilon: 1e-6}
  head: {name: TokenShiftHead, num_classes: 400, in_channels: 768}

GRADIENT_ACCUMULATION: {global_batch_size: 256}

OPTIMIZER:
  weight_decay: {value: 0}
  grad_clip: 1.0
  learning_rate: {learning_rate: 0.06, milestones: [10, 20]}

epochs: 25
