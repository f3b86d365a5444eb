// BiDAF with characters, trained jointly with a transformer verifier.
local common = import 'common.libsonnet';

(import 'bidaf_char.jsonnet') { model+: { verifier: common.verifier } }
