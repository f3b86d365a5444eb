// The tuned BiDAF, with characters.
local common = import 'common.libsonnet';

common.bidaf
