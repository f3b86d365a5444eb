// A pretrained transformer learns to verify the frozen reader in the archive $READER_ARCHIVE.
local common = import 'common.libsonnet';

common.experiment {
  reader:: { type: 'squad_v2', text_version: 2 },
  vocabulary: { type: 'empty' },  // Both networks bring their own.
  dataset_reader+: { negative_windows: 0, unrelated_rate: 0.05 },
  data_loader+: { batch_size: 24 },
  model: {
    type: 'read_verify',
    reader: { pretrained_file: '$READER_ARCHIVE' },
    verifier: { type: 'pretrained', model_name: 'cross-encoder/ms-marco-MiniLM-L12-v2' },
  },
  trainer+: {
    num_epochs: 2,
    grad_norm: 1.0,
    optimizer: { type: 'fused_adam', lr: 1.2e-4, betas: [0.9, 0.99] },
    learning_rate_scheduler+: { warmup_steps: 100, decay_fraction: 0.9 },
    moving_average+: { decay: 0.996 },
  },
}
