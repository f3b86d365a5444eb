// The tuned BiDAF, with characters. Its vectors and its data are those of `qanet`.
local common = import 'common.libsonnet';

common.bidaf {
  characters+: { centred: true },
  vectors+: { normalize: true },
  dataset_reader+: common.no_answer_data,
  data_loader+: { batch_size: 64 },
  trainer+: { patience: 3 },
}
