"""Writes what the verifier of `qanet-verified` learns from, and what is held out from it.

python -m recipes.verifier_data FOLDER
"""

import argparse
import json
import random
import zlib
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from qanet_plugin.data.augment.twins import make_twins
from qanet_plugin.data.formats.text import read_text
from qanet_reader.documents.passages import heading_of
from qanet_reader.text.examples import Example
from recipes import sources
from recipes.variations import as_records, as_steps, beside_search_results, with_distraction

Parts = dict[str, list[Example]]

# How many times each set is read in one pass. Under 1, a share of it is.
SHARES = {
    **dict.fromkeys(("nq-qed", "nq-open", "tydi", "mlqa", "fairytaleqa", "cpgqa"), 1.0),
    **dict.fromkeys(("quoref", "doqa", "tatqa", "qasper"), 1.0),
    "tweetqa": 0.5,
    "qamr": 0.07,
    "manuals": 2.0,
}
# The reader has not seen these, so a quarter of each can serve to fit the decision.
NEW_TO_THE_READER = ("manuals", "doqa", "quoref", "tatqa", "qasper")
# The share of a set's questions whose passage is shown under its title.
_HEADED = {"manuals": 0.85, "nq-qed": 0.3, "nq-open": 0.3, "tydi": 0.3}


def _titles(location: str) -> dict[str, str]:
    """The title of each passage's article."""
    articles = json.loads(read_text(location))["data"]
    return {p["context"]: article["title"] for article in articles for p in article["paragraphs"]}


def _share(chooser: random.Random, examples: Iterable[Example], times: float) -> list[Example]:
    listed = list(examples)
    return listed * int(times) + [example for example in listed if chooser.random() < times % 1]


def _answerable(chooser: random.Random, examples: list[Example], times: float) -> list[Example]:
    return _share(chooser, (example for example in examples if example.answers), times)


def _split(examples: list[Example], titles: dict[str, str], one_in: int) -> list[list[Example]]:
    """What is trained on, and whole articles that are held out."""
    sides: list[list[Example]] = [[], []]
    for example in examples:
        sides[zlib.crc32(titles[example.contexts[0]].encode()) % one_in == 0].append(example)
    return sides


def _squad(chooser: random.Random) -> tuple[Parts, list[Example]]:
    """Articles without unanswerable questions count half, and give the made questions."""
    titles, squad = _titles("$SQUAD_DIR/train-v2.0.json"), sources.squad()
    two_sided = {titles[example.contexts[0]] for example in squad if not example.answers}
    one_sided = [example for example in squad if titles[example.contexts[0]] not in two_sided]
    squad, held = _split([e for e in squad if titles[e.contexts[0]] in two_sided], titles, 20)
    some = partial(_answerable, chooser, one_sided)
    return {
        "squad": squad + _share(chooser, one_sided, 0.5),
        "searched": list(beside_search_results(some(0.06), one_sided, chooser)),
        "distracted": list(with_distraction(some(0.2), chooser)),
        "records": _share(chooser, as_records(one_sided, chooser), 0.3),
    }, held


def _other_set(name: str, chooser: random.Random) -> tuple[Parts, Parts]:
    """Each style of question also comes unanswerable, so that style does not foretell the label."""
    titles = _titles(location := f"$MORE_DIR/train/{name}.json")
    examples, times, held_out = sources.labelled(location, name), SHARES[name], Parts()

    def headed(questions: Iterable[Example]) -> list[Example]:
        return [
            replace(e, headings=(heading_of(titles[e.contexts[0]].split(" > ")),))
            if chooser.random() < _HEADED.get(name, 0)
            else e
            for e in list(questions)
        ]

    def searched(asked: list[Example], rate: float, pool: list[Example]) -> list[Example]:
        return headed(beside_search_results(_answerable(chooser, asked, rate), pool, chooser))

    if name in NEW_TO_THE_READER:
        everything, (examples, held) = examples, _split(examples, titles, 4)
        held_out = {name: headed(held), f"{name}-searched": searched(held, 0.5, everything)}
    parts = {name: headed(_share(chooser, examples, times))}
    parts[f"{name}-searched"] = searched(
        examples, 0.9 if name == "manuals" else 0.15 * times, examples
    )
    twins = make_twins(_answerable(chooser, examples, 0.15 * times), rate=1, seed=0)
    return parts | {f"{name}-twins": headed(twin.example for twin in twins)}, held_out


def _write(parts: Parts, path: Path) -> None:
    for part, examples in parts.items():
        unanswerable = sum(not example.answers for example in examples)
        print(f"{path.name}, {part}: {len(examples):,} questions, {unanswerable:,} unanswerable")
    sources.write(
        (
            replace(e, id=f"{part}-{n}")
            for part, listed in parts.items()
            for n, e in enumerate(listed)
        ),
        path,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, chooser = parser.parse_args().folder, random.Random(0)
    (parts, held_squad), held_out = _squad(chooser), Parts()
    for name in SHARES:
        trained, held = _other_set(name, chooser)
        parts, held_out = parts | trained, held_out | held
    steps = (as_steps(example, chooser) for example in _share(chooser, parts["manuals"], 0.08))
    _write(parts | {"steps": list(filter(None, steps))}, folder / "train.jsonl")
    _write(held_out, folder / "decision.jsonl")
    # The reader has seen these, so they would give it too much weight in the decision. They set
    # only its slope and intercept: without SQuAD's near misses, it answers too many of those.
    _write({"squad": held_squad}, folder / "calibration.jsonl")


if __name__ == "__main__":
    main()
