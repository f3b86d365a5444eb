#!/usr/bin/env bash
# Makes qanet-verified, from the repository's root. Run again after a kill, it carries on.
# docs/model-card.md says what the folders hold.
set -euo pipefail
: "${SQUAD_DIR:?}" "${MORE_DIR:?}" "${WORK_DIR:?}"
mkdir -p "$WORK_DIR"

python -m recipes.verifier_data "$WORK_DIR"
allennlp train recipes/qanet_verified.jsonnet -s "$WORK_DIR/run" --recover
# Packing comes first, so that the decision is fitted to the weights that ship. The second
# time it only compresses.
allennlp squad-pack "$WORK_DIR/run" --output-file "$WORK_DIR/packed.tar.gz"
allennlp squad-tune "$WORK_DIR/packed.tar.gz" "$WORK_DIR/decision.jsonl" --calibrate \
  --output-file "$WORK_DIR/joined.tar.gz"
allennlp squad-tune "$WORK_DIR/joined.tar.gz" "$WORK_DIR/calibration.jsonl" --calibrate \
  --keep-decision --threshold 0.55 --output-file "$WORK_DIR/tuned.tar.gz"
allennlp squad-pack "$WORK_DIR/tuned.tar.gz" --output-file qanet_plugin/pretrained/qanet-verified.tar.gz
allennlp export-onnx qanet-verified runtime/qanet_reader/pretrained/qanet-verified.onnx
