"""Reads the labelled sets that `qanet-distilled` learns from, and writes questions."""

import json
import random
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from qanet_plugin.data.augment.stems import content_stems
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.data.formats.vectors import first_words
from qanet_plugin.data.labels import with_sound_labels
from qanet_reader.text.examples import Example

OTHER_SETS = ("nq-qed", "nq-open", "tydi", "mlqa", "fairytaleqa", "tweetqa", "cpgqa", "qamr")
_QAMR = 4000  # Its labels are noisy, and it has only 457 sentences.
# The fields that are kept for measuring.
HELD_OUT = re.compile(r"sleep|insomnia|apnea|narcolep|circadian|coronavir|covid|sars|\bmers", re.I)


def labelled(location: str | Path, prefix: str) -> list[Example]:
    examples = with_sound_labels(read_examples(location), prefix, skip_bad=True, counts=Counter())
    return [replace(example, id=f"{prefix}-{example.id}") for example in examples]


def squad() -> list[Example]:
    return labelled("$SQUAD_DIR/train-v2.0.json", "squad")


def others() -> list[Example]:
    sets = {name: labelled(f"$MORE_DIR/train/{name}.json", name) for name in OTHER_SETS}
    sets["qamr"] = random.Random(0).sample(sets["qamr"], _QAMR)
    return [example for examples in sets.values() for example in examples]


def common_words() -> list[str]:
    """The frequent content words that have a vector."""
    common = dict.fromkeys(word.lower() for word in first_words("$WORD_VECTORS", 20_000))
    return [word for word in common if word.isalpha() and len(word) > 2 and content_stems(word)]


def write(examples: Iterable[Example], path: Path) -> None:
    with path.open("w") as file:
        for example in examples:
            line: dict[str, object] = {"id": example.id, "question": example.question}
            line["context"] = example.contexts[0]
            if example.headings:
                line["heading"] = example.headings[0]
            if example.answers is not None:
                line["answers"] = [{"text": t, "answer_start": at} for t, at in example.answers[:1]]
            file.write(json.dumps(line) + "\n")
