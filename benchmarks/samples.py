"""The real questions that both sides of the benchmark get."""

import json
import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from qanet_plugin.data.formats.squad import read_examples
from qanet_reader.text.examples import Example

BATCH_SIZE = 32
TRAIN_BATCHES = 6
_GOLDEN = (5**0.5 - 1) / 2


def write_squad(path: Path, examples: Sequence[Example]) -> None:
    questions = defaultdict(list)
    for index, example in enumerate(examples):
        answers = [{"text": text, "answer_start": start} for text, start in example.answers or ()]
        questions[example.contexts[0]].append(
            {
                "id": str(index),
                "question": example.question,
                "answers": answers,
                "is_impossible": not answers,
            }
        )
    paragraphs = [{"context": context, "qas": asked} for context, asked in questions.items()]
    path.write_text(json.dumps({"data": [{"title": "", "paragraphs": paragraphs}]}))


def write_samples(folder: Path) -> None:
    """train.json, for memory, and the predictors' inputs: warm_up.json and predict.json."""
    chooser = random.Random(0)
    # One batch from the middle of each sixth of the file by length.
    train = sorted(
        read_examples("$SQUAD_DIR/train-v2.0.json"), key=lambda e: len(e.contexts[0].split())
    )
    chosen, reach = [], max(BATCH_SIZE, len(train) // 100)
    for batch in range(TRAIN_BATCHES):
        middle = int((batch + 0.5) / TRAIN_BATCHES * len(train))
        near = train[max(0, middle - reach) : middle + reach]
        chosen += chooser.sample(near, min(BATCH_SIZE, len(near)))
    write_squad(folder / "train.json", chosen)

    # Whole paragraphs, in an order in which any stretch has the file's mixture of lengths.
    dev = read_examples("$SQUAD_DIR/dev-v2.0.json")
    by_length = sorted(dict.fromkeys(example.contexts[0] for example in dev), key=len)
    order = {text: (0.5 + rank * _GOLDEN) % 1 for rank, text in enumerate(by_length)}
    dev.sort(key=lambda example: order[example.contexts[0]])
    lines = [{"question": e.question, "passage": e.contexts[0], "gold": e.gold_texts} for e in dev]
    (folder / "predict.json").write_text(json.dumps(lines[:-8]))
    (folder / "warm_up.json").write_text(json.dumps(lines[-8:]))
