// The full QANet, with words only.
local common = import 'common.libsonnet';

common.qanet { characters:: null }
