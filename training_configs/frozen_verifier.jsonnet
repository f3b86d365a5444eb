// A transformer verifier on top of the frozen reader in the archive $READER_ARCHIVE.
local common = import 'common.libsonnet';

common.experiment + common.improvements + {
  vocabulary: { type: 'empty' },  // The reader brings its own.
  include_in_archive: ['members'],
  model: {
    type: 'verified_reader',
    reader: { pretrained_file: '$READER_ARCHIVE' },
    verifier: common.verifier,
  },
  trainer+: { num_epochs: 1 },
}
