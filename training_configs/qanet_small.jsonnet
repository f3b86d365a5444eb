// A QANet that trains on a laptop's CPU.
local common = import 'common.libsonnet';

common.qanet + common.improvements + {
  hidden_size:: 96,
  num_heads:: 3,
  characters+: { embedding_dim: 16, num_filters: 64 },
  vocabulary+: { num_frequent_words: 150000 },
  data_loader+: { batch_size: 64 },
  model+: {
    // So few layers gain nothing from stochastic depth.
    embedding_encoder+: { last_survival: 1 },
    model_encoder+: { num_blocks: 2, last_survival: 1 },
    num_passes: 2,
    dropout: 0.07,
    word_dropout: 0.05,
  },
  trainer+: { num_epochs: 4, optimizer+: { lr: 6e-3, weight_decay: 0.04 } },
}
