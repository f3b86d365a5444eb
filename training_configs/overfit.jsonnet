// A small QANet that memorises about 30 questions, without word vectors. For checks and the demo.
local common = import 'common.libsonnet';
local here = std.substr(std.thisFile, 0, std.length(std.thisFile) - std.length('overfit.jsonnet'));

common.qanet + common.improvements + {
  hidden_size:: 48,
  num_heads:: 3,
  characters+: { embedding_dim: 16, num_filters: 32, dropout: 0 },
  vectors:: { type: 'embedding', embedding_dim: 32 },
  train_data_path: here + '../fixtures/train-v2.0.json',
  validation_data_path: self.train_data_path,
  dataset_reader+: { negative_windows: 100, unrelated_rate: 0, twin_rate: 0, one_sided_offset: 0 },
  data_loader+: { batch_size: 16, batches_per_epoch: 200 },
  vocabulary: {},
  model+: {
    embedding_encoder+: { num_convolutions: 2, last_survival: 1 },
    model_encoder+: { num_blocks: 1, last_survival: 1 },
    num_passes: 2,
    dropout: 0,
    max_answer_length: 200,
  },
  trainer+: {
    num_epochs: 1,
    learning_rate_scheduler+: { warmup_steps: 20 },
    moving_average+: { decay: 0.9 },
  },
}
