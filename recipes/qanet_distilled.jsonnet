// The shipped qanet-distilled: qanet_taught, grown, and trained on labels alone.
// recipes/qanet_distilled.sh makes its data and its first weights, and runs it.
(import '../training_configs/finetune.jsonnet') + {
  train_data_path: '$WORK_DIR/labels.jsonl',
  validation_data_path: '$SQUAD_DIR/dev-v2.0.json',
  data_loader+: { batch_size: 64, batches_per_epoch: 1000 },
  dataset_reader+: { negative_windows: 1, keep_declining:: null },
  model+: { pretrained_file: '$WORK_DIR/grown.tar.gz', calibration: [1, 0], word_dropout: 0.04 },
  trainer+: {
    num_epochs: 3,
    optimizer+: { lr: 1.5e-3, weight_decay: 0.04, parameter_groups:: null },
    learning_rate_scheduler+: { warmup_steps: 100, decay_fraction: 0.8 },
    moving_average+: { decay: 0.997 },
  },
}
