# How `--data DIR -w OWNER/NAME` trains a Hugging Face model. The network and the pipelines come from its own files.
OPTIMIZER:
  name: AdamW
  weight_decay: 0.05
  no_weight_decay_name: norm bias
  grad_clip: 1.0
  lr_factors: {backbone: 0.05}
  learning_rate:
    {name: CustomWarmupCosineDecay, iter_step: true, warmup_epochs: 1, warmup_start_lr: 1e-4, cosine_base_lr: 1e-3}

epochs: 10
keep_checkpoints: 1
