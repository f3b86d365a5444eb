// The small QANet, trained jointly with a transformer verifier.
local common = import 'common.libsonnet';

(import 'qanet_small.jsonnet') { model+: { verifier: common.verifier } }
