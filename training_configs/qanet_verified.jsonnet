// The shipped qanet-verified. recipes/qanet_verified.sh makes its data, and runs it.
(import 'pretrained_verifier.jsonnet') + {
  train_data_path: '$WORK_DIR/train.jsonl',
  validation_data_path: '$WORK_DIR/validation.jsonl',
  dataset_reader+: { unrelated_rate: 0 },  // The data has better ones, from a search.
  // The epochs together read the data twice.
  data_loader+: { batches_per_epoch: 500 },
  model+: {
    reader: { shipped: 'qanet-distilled' },
    verifier+: { frozen_blocks: 3 },
    teacher: 'deepset/tinyroberta-squad2',
  },
  trainer+: { num_epochs: 26 },
}
