"""Writes all that `qanet-distilled` learns from, as one file for each stage, to be read once.

python -m recipes.mixture FOLDER
"""

import argparse
import random
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from qanet_plugin.data.augment.shortening import shortened
from qanet_plugin.data.augment.twins import make_twins
from qanet_reader.text.examples import Example
from recipes import sources
from recipes.variations import as_list, as_records, beside_search_results, with_distraction

# Each part's questions, and how often each of them is read.
Parts = dict[str, tuple[Iterable[Example], int]]


def _some(chooser: random.Random, examples: list[Example], count: int) -> list[Example]:
    answerable = [example for example in examples if example.answers]
    chosen = chooser.sample(range(len(answerable)), min(count, len(answerable)))
    return [answerable[at] for at in sorted(chosen)]


def _mostly_short(chooser: random.Random, examples: Iterable[Example]) -> list[Example]:
    return [shortened(example) if chooser.random() < 0.75 else example for example in examples]


def taught_parts(folder: Path, chooser: random.Random) -> Parts:
    """For `qanet_taught`."""

    def stored(name: str) -> list[Example]:
        return sources.labelled(folder / f"{name}.jsonl", name)

    some, mostly_short = partial(_some, chooser), partial(_mostly_short, chooser)
    squad, others = sources.squad(), sources.others()
    made = stored("made-labelled")
    # Each style of question gets unanswerable ones too, so that style does not foretell the label.
    swapped = mostly_short(some(squad, 35_000) + some(others, 20_000) + some(made, 3000))
    searched = [
        *beside_search_results(some(squad, 9000), squad, chooser),
        *beside_search_results(some(others, 20_000), others, chooser),
        *beside_search_results(some(made, 2000), made, chooser),
    ]
    distracted = mostly_short(some(squad, 70_000) + some(others, 8000))
    listed = (as_list(shortened(example), chooser) for example in some(squad + made, 5000))
    return {
        "taught-squad": (stored("squad"), 3),
        "taught-others": (stored("others"), 4),
        "made": (made, 4),
        "changed": (stored("changed-labelled"), 4),
        "squad": (squad, 1),
        "others": (others, 2),
        "twins": ((twin.example for twin in make_twins(swapped, rate=1, seed=0)), 1),
        "searched": (mostly_short(searched), 1),
        "distracted": (with_distraction(distracted, chooser), 1),
        "records": (as_records(some(squad, len(squad)), chooser), 1),
        "lists": (filter(None, listed), 1),
    }


def labelled_parts(chooser: random.Random) -> Parts:
    """For `qanet_distilled`: people's questions on whole passages, and fewer made ones."""
    some, mostly_short = partial(_some, chooser), partial(_mostly_short, chooser)
    squad, others = sources.squad(), sources.others()
    twins = make_twins(mostly_short(some(squad, 16_000) + some(others, 5000)), rate=1, seed=1)
    parts = {"squad": squad, "others": others, "twins": [twin.example for twin in twins]}
    searched = [
        *beside_search_results(some(squad, 2000), squad, chooser),
        *beside_search_results(some(others, 4000), others, chooser),
    ]
    parts["searched"] = mostly_short(searched)
    distracted = mostly_short(some(squad, 16_000) + some(others, 2000))
    parts["distracted"] = list(with_distraction(distracted, chooser))
    records = list(as_records(some(squad, len(squad)), chooser))
    parts["records"] = chooser.sample(records, min(3500, len(records)))
    listed = (as_list(shortened(example), chooser) for example in some(squad, 1000))
    parts["lists"] = list(filter(None, listed))
    return {name: (examples, 1) for name, examples in parts.items()}


def write(parts: Parts, path: Path) -> None:
    mixture = []
    for name, (examples, times) in parts.items():
        listed = list(examples)
        unanswerable = sum(not example.answers for example in listed)
        print(
            f"{name}: {len(listed):,} questions, {unanswerable:,} unanswerable, read {times} times"
        )
        mixture += [
            replace(example, id=f"{name}-{number}-{time}")
            for number, example in enumerate(listed)
            for time in range(times)
        ]
    sources.write(mixture, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    write(taught_parts(folder, random.Random(0)), folder / "mixture.jsonl")
    write(labelled_parts(random.Random(1)), folder / "labels.jsonl")


if __name__ == "__main__":
    main()
