// The tuned BiDAF, with words only.
local common = import 'common.libsonnet';

common.bidaf { characters:: null }
