// The BiDAF baseline: words only, trained with Adadelta at a constant rate.
local common = import 'common.libsonnet';

common.bidaf {
  hidden_size:: 100,
  characters:: null,
  data_loader+: { batch_size: 64 },
  trainer+: {
    optimizer: { type: 'adadelta', lr: 0.5 },
    learning_rate_scheduler: null,
  },
}
