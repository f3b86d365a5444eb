#!/usr/bin/env bash
# Makes qanet-distilled, from the repository's root. Run again after a kill, it carries on.
# docs/model-card.md says what the folders hold.
set -euo pipefail
: "${SQUAD_DIR:?}" "${MORE_DIR:?}" "${PROSE_DIR:?}" "${WORD_VECTORS:?}" "${WORK_DIR:?}"
mkdir -p "$WORK_DIR/manuals"

(
  cd "$WORK_DIR/manuals"
  apt-get download python3.11-doc sqlite3-doc postgresql-doc-15
  for package in *.deb; do dpkg -x "$package" .; done
)
python -m recipes.paragraphs "$PROSE_DIR"/{handbook,health,news,textbooks}.txt.gz \
  "$WORK_DIR"/manuals/usr/share/doc/{python3.11/html,sqlite3,postgresql-doc-15/html} \
  >"$WORK_DIR/paragraphs.txt"
allennlp squad-generate "$WORK_DIR/paragraphs.txt" --limit 9000 --output-file "$WORK_DIR/made.jsonl"
python -m recipes.teacher_questions "$WORK_DIR"

teach() {
  allennlp squad-teach deepset/tinyroberta-squad2 "$WORK_DIR/$1.jsonl" --int8 \
    --output-file "$WORK_DIR/scores.db" "${@:2}"
}
teach changed --labelled-file "$WORK_DIR/changed-labelled.jsonl"
teach made --labelled-file "$WORK_DIR/made-labelled.jsonl"
teach others
teach squad

python -m recipes.mixture "$WORK_DIR"
stage() {
  allennlp train "recipes/$1.jsonnet" -s "$WORK_DIR/$1" --recover
  allennlp squad-tune "$WORK_DIR/$1/model.tar.gz" '$SQUAD_DIR/dev-v2.0.json' --calibrate \
    --output-file "$WORK_DIR/calibrated.tar.gz"
  allennlp squad-pack "$WORK_DIR/calibrated.tar.gz" --output-file "${@:2}"
}
stage qanet_taught "$WORK_DIR/taught.tar.gz"
python -m recipes.growing "$WORK_DIR/taught.tar.gz" "$WORK_DIR/grown.tar.gz"
# More bits, because these vectors have been rounded once already.
stage qanet_distilled qanet_plugin/pretrained/qanet-distilled.tar.gz --bits 8
allennlp export-onnx qanet-distilled runtime/qanet_reader/pretrained/qanet-distilled.onnx
