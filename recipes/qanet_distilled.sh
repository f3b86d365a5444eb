#!/usr/bin/env bash
# Makes qanet-distilled, from the repository's root. Run again after a kill, it carries on.
# docs/model-card.md says what the folders hold.
set -euo pipefail
: "${SQUAD_DIR:?}" "${MORE_DIR:?}" "${PROSE_DIR:?}" "${WORD_VECTORS:?}" "${LESSONS:?}"
mkdir -p "$LESSONS/manuals"

(
  cd "$LESSONS/manuals"
  apt-get download python3.11-doc sqlite3-doc postgresql-doc-15
  for package in *.deb; do dpkg -x "$package" .; done
)
python -m recipes.paragraphs "$PROSE_DIR"/{handbook,health,news,textbooks}.txt.gz \
  "$LESSONS"/manuals/usr/share/doc/{python3.11/html,sqlite3,postgresql-doc-15/html} \
  >"$LESSONS/paragraphs.txt"
allennlp squad-generate "$LESSONS/paragraphs.txt" --limit 9000 --output-file "$LESSONS/made.jsonl"
python -m recipes.lessons "$LESSONS"

teach() {
  allennlp squad-teach deepset/tinyroberta-squad2 "$LESSONS/$1.jsonl" --int8 \
    --output-file "$LESSONS/scores.db" "${@:2}"
}
teach changed --labelled-file "$LESSONS/changed-labelled.jsonl"
teach made --labelled-file "$LESSONS/made-labelled.jsonl"
teach others
teach squad

python -m recipes.mixture "$LESSONS"
stage() {
  allennlp train "training_configs/$1.jsonnet" -s "$LESSONS/$1" --recover
  allennlp squad-tune "$LESSONS/$1/model.tar.gz" '$SQUAD_DIR/dev-v2.0.json' --calibrate \
    --output-file "$LESSONS/calibrated.tar.gz"
  allennlp squad-pack "$LESSONS/calibrated.tar.gz" --output-file "${@:2}"
}
stage qanet_taught "$LESSONS/taught.tar.gz"
python -m recipes.growing "$LESSONS/taught.tar.gz" "$LESSONS/grown.tar.gz"
# More bits, because these vectors have been rounded once already.
stage qanet_distilled qanet_plugin/pretrained/qanet-distilled.tar.gz --bits 8
allennlp export-onnx qanet-distilled runtime/qanet_reader/pretrained/qanet-distilled.onnx
