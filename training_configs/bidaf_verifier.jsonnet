// BiDAF with characters, trained jointly with a transformer verifier.
local common = import 'common.libsonnet';

common.bidaf { model+: { verifier: common.verifier } }
