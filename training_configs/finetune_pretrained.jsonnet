// Fine-tunes a Hugging Face extractive reader.
local common = import 'common.libsonnet';

common.experiment + common.own_data + {
  reader:: { type: 'squad_v2', text_version: 2 },
  vocabulary: { type: 'empty' },
  model: { type: 'pretrained_reader', model_name: 'deepset/tinyroberta-squad2' },
  data_loader+: { batch_size: 16 },
  trainer+: {
    num_epochs: 2,
    grad_norm: 1.0,
    optimizer: { type: 'fused_adam', lr: 3e-5 },
    learning_rate_scheduler+: { warmup_steps: 50, decay_fraction: 1 },
    moving_average+: { decay: 0.98 },
  },
}
