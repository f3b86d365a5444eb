// QANet as Yu et al. (2018) specify it, with characters and the pooled verifier.
// docs/results.md has the comparison that chose its data and its dropout.
local common = import 'common.libsonnet';
local regularised = { dropout_every: 1, attention_dropout: 0.1 };

common.qanet {
  characters+: { centred: true },
  vectors+: { normalize: true },
  dataset_reader+: common.no_answer_data,
  model+: {
    embedding_encoder+: regularised,
    attention+: { start_as_dot_product: true },
    model_encoder+: regularised,
  },
  trainer+: { patience: 3 },
}
