// The full QANet, with words only.
(import 'qanet.jsonnet') { characters:: null }
