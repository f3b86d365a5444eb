// The shipped qanet-verified. recipes/qanet_verified.sh makes its data, and runs it.
(import '../training_configs/pretrained_verifier.jsonnet') + {
  train_data_path: '$WORK_DIR/train.jsonl',
  validation_data_path: null,  // It keeps the last weights. What is held out is for the decision.
  dataset_reader+: { unrelated_rate: 0 },  // The data has better ones, from a search.
  // The epochs together read the data twice.
  data_loader+: { batches_per_epoch: 500 },
  model+: {
    reader: { shipped: 'qanet-distilled' },
    verifier+: { frozen_blocks: 3 },
    teacher: 'deepset/tinyroberta-squad2',
    taught_prefix: 'squad-',  // On other text, the teacher is worse than its student.
    min_score: 0.03,
    // Fitted on questions about real documents: see docs/results.md.
    ranking: { reader: -0.09, verifier: -0.37, relevance: 0.15, words: 0.51 },
  },
  trainer+: { num_epochs: 26 },
}
