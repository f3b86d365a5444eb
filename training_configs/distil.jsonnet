// Like finetune, and the student also learns from what `allennlp squad-teach` has stored.
(import 'finetune.jsonnet') + {
  model+: { pretrained_file: '$READER_ARCHIVE' },
  trainer+: { optimizer+: { parameter_groups:: null } },
  data_loader+: { teacher: { scores: 'scores.db' } },
}
