// The second stage of qanet-verified: the manuals once more, among a sample of the rest.
(import 'qanet_verified.jsonnet') + {
  train_data_path: '$WORK_DIR/manuals.jsonl',
  data_loader+: { batches_per_epoch: null },
  model: {
    type: 'finetuned',
    pretrained_file: '$WORK_DIR/qanet_verified',
    teacher: 'deepset/tinyroberta-squad2',
    min_score: 0.03,
    // From `python -m benchmarks.folders fit`.
    ranking: { reader: -0.1, verifier: -0.47, relevance: 0.12, words: 0.55 },
  },
  trainer+: {
    num_epochs: 1,
    optimizer+: { lr: 8e-5 },
    learning_rate_scheduler+: { warmup_steps: 20, decay_fraction: 1 },
    moving_average+: { decay: 0.97 },
  },
}
