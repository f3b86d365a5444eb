// QANet as Yu et al. (2018) specify it, with characters and the pooled verifier.
local common = import 'common.libsonnet';

common.qanet {
  characters+: { centred: true },
  model+: { attention+: { start_as_dot_product: true } },
}
