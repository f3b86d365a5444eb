// The tuned BiDAF, with characters.
local common = import 'common.libsonnet';

common.bidaf { data_loader+: { batch_size: 64 } }
