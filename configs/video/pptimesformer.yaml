# PP-TimeSformer: TimeSformer with mixing, label smoothing, a cosine schedule and no decay on its embeddings.
_base_: timesformer.yaml
model_name: pptimesformer

MODEL:
  backbone: {name: VisionTransformer_tweaks, pretrained: google/vit-base-patch16-224, qkv_bias: true, epsilon: 1e-6}
  head: {name: ppTimeSformerHead, num_classes: 400, in_channels: 768, ls_eps: 0.1}
  runtime_cfg:
    test: {avg_type: prob}

MIX: {name: VideoMix, cutmix_prob: 0.5, mixup_alpha: 0.2, cutmix_alpha: 1.0}

OPTIMIZER:
  weight_decay: {value: 7e-5}
  grad_clip: 40.0
  learning_rate:
    {name: CustomWarmupCosineDecay, iter_step: true, warmup_epochs: 2, warmup_start_lr: 2.5e-4, cosine_base_lr: 2.5e-3}

epochs: 20
