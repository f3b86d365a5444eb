// Carries on from the archive $READER_ARCHIVE, by default the shipped model, on your own data.
local common = import 'common.libsonnet';

common.experiment + common.improvements + common.own_data + {
  local config = self,
  vocabulary: { type: 'extend_archive', pretrained_file: config.model.pretrained_file },
  model: { type: 'finetuned', pretrained_file: '${READER_ARCHIVE:-qanet-verified}', word_vectors: '$WORD_VECTORS' },
  include_in_archive: ['base_model.json'],
  dataset_reader+: { unrelated_rate: 0, twin_rate: 0, one_sided_offset: 0 },
  data_loader+: { batch_size: 16 },
  trainer+: {
    num_epochs: 3,
    // Of a reader with a pretrained verifier, only the verifier learns, and far more gently.
    optimizer+: { lr: 1e-3, parameter_groups: [[['^verifier[.]network[.]'], { lr: 3e-5 }]] },
    learning_rate_scheduler+: { warmup_steps: 20 },
    moving_average+: { decay: 0.98 },
  },
}
