// The first stage of qanet-distilled. recipes/qanet_distilled.sh makes its data, and runs it.
(import '../training_configs/distil.jsonnet') + {
  train_data_path: '$WORK_DIR/mixture.jsonl',
  validation_data_path: '$SQUAD_DIR/dev-v2.0.json',
  // The epochs together read the mixture once.
  data_loader+: { batch_size: 96, batches_per_epoch: 1530, teacher+: { scores: '$WORK_DIR/scores.db' } },
  dataset_reader+: { negative_windows: 1, keep_declining:: null },
  model+: {
    pretrained_file: 'qanet-small',
    reload_vectors: true,
    calibration: [1, 0],
    word_dropout: 0.04,
  },
  trainer+: {
    num_epochs: 6,
    optimizer+: { lr: 4e-3, weight_decay: 0.04 },
    learning_rate_scheduler+: { warmup_steps: 100, decay_fraction: 0.8 },
    moving_average+: { decay: 0.997 },
  },
}
