#!/usr/bin/env bash
# Makes $LESSONS/student.tar.gz on a GPU, from the repository's root. Run again, it keeps the
# passages and the questions. docs/gpu.md describes it.
set -euo pipefail
: "${SQUAD_DIR:?}" "${MORE_DIR:?}" "${PROSE_DIR:?}" "${WORD_VECTORS:?}" "${LESSONS:?}"
mkdir -p "$LESSONS/manuals"
passages=$LESSONS/passages.jsonl questions=$LESSONS/questions.tsv

if [ ! -e "$passages" ]; then
  (
    cd "$LESSONS/manuals"
    apt-get download python3.11-doc sqlite3-doc postgresql-doc-15
    for package in *.deb; do dpkg -x "$package" .; done
  )
  python -m recipes.gpu.passages "$passages.part" \
    "$PROSE_DIR"/{handbook,health,news,textbooks,wikipedia}.txt.gz \
    "$LESSONS"/manuals/usr/share/doc/{python3.11/html,sqlite3,postgresql-doc-15/html}
  mv "$passages.part" "$passages"
fi
if [ ! -e "$questions" ]; then
  python -m recipes.gpu.questions "$passages" "$questions.part"
  mv "$questions.part" "$questions"
fi

python -m recipes.gpu.distil recipes/gpu/student.jsonnet "$passages" "$questions" "$LESSONS/run"
allennlp squad-tune "$LESSONS/run" '$SQUAD_DIR/dev-v2.0.json' --calibrate \
  --output-file "$LESSONS/calibrated.tar.gz"
allennlp squad-pack "$LESSONS/calibrated.tar.gz" --output-file "$LESSONS/student.tar.gz"
