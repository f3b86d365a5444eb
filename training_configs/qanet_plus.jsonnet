// `qanet` with our additions, which `qanet_small` has too.
local common = import 'common.libsonnet';

(import 'qanet.jsonnet') + common.improvements + {
  trainer+: { num_epochs: 10, patience: null },  // The rate falls to zero at the end.
}
