// Pre-trains the transformer verifier's blocks as a language model, on SQuAD's text or any other.
local common = import 'common.libsonnet';

common.experiment + common.improvements + {
  local config = self,
  dataset_reader: { type: 'running_text' },
  validation_dataset_reader: config.dataset_reader,
  data_loader: { batch_size: 32, shuffle: true },
  validation_data_loader: config.data_loader { shuffle: false },
  evaluation: {},
  model: { type: 'verifier_lm', word_vectors: config.vectors, transformer: common.transformer },
  trainer+: { num_epochs: 1, validation_metric: '-perplexity' },
}
