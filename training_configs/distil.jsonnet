// Like finetune, and the student also learns from what `allennlp squad-teach` has stored.
(import 'finetune.jsonnet') + {
  data_loader+: { teacher: { scores: 'scores.db' } },
}
