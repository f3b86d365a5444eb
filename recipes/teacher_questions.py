"""Writes the questions that the teacher reads, each with its passage cut to a few sentences.

python -m recipes.teacher_questions FOLDER
"""

import argparse
import random
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from qanet_plugin.data.augment.shortening import shortened
from qanet_plugin.data.augment.stems import WORD, content_stems
from qanet_plugin.data.formats.vectors import load_vectors
from qanet_reader.text.examples import Example
from qanet_reader.text.words import stem
from recipes import sources

_CHANGED = 10_000
_FIRST_CHANGED = 52_000  # Where the sample starts, in the shuffled file.


def with_one_word_changed(examples: list[Example], chooser: random.Random) -> Iterator[Example]:
    """A word that the passage shares becomes a neighbour among the word vectors.

    That rewords the question or makes it a near miss. The teacher says which.
    """
    words = sources.common_words()
    vectors = load_vectors("$WORD_VECTORS", words, 300)[0]
    vectors /= vectors.norm(dim=1, keepdim=True) + 1e-9
    rows = {word: row for row, word in enumerate(words)}
    for example in examples:
        stems, question = content_stems(example.contexts[0]), example.question
        shared = [m for m in WORD.finditer(question) if m[0] in rows and stem(m[0]) in stems]
        if shared:
            old = chooser.choice(shared)
            nearest = (vectors @ vectors[rows[old[0]]]).topk(chooser.choice((8, 40))).indices
            if fresh := [words[row] for row in nearest.tolist() if stem(words[row]) not in stems]:
                question = question[: old.start()] + chooser.choice(fresh) + question[old.end() :]
                yield replace(example, id=f"{example.id}-changed", question=question, answers=None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, chooser = parser.parse_args().folder, random.Random(0)
    others = [shortened(example) for example in sources.others()]
    sources.write(others, folder / "others.jsonl")
    squad = [shortened(example) for example in sources.squad()]
    chooser.shuffle(squad)
    sources.write(squad, folder / "squad.jsonl")
    answerable = [example for example in squad[_FIRST_CHANGED:] if example.answers]
    chosen = answerable[: _CHANGED * 2 // 3] + chooser.sample(others, _CHANGED // 3)
    sources.write(with_one_word_changed(chosen, chooser), folder / "changed.jsonl")


if __name__ == "__main__":
    main()
