// The full-size QANet with every option that helps.
local common = import 'common.libsonnet';

common.qanet + common.improvements + {
  trainer+: { num_epochs: 10 },
}
