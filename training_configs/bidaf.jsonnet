// The tuned BiDAF, with words only.
(import 'bidaf_char.jsonnet') { characters:: null }
