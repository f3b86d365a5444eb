"""Makes unanswerable twins of questions, by swapping one specifier that the passage shares.

The labels are machine-made: now and then a twin is still answerable, or is not good English.
"""

import random
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from qanet_plugin.data.augment.specifiers import (
    MONTHS,
    OPPOSITES,
    ORDINALS,
    Specifier,
    find_specifiers,
)
from qanet_plugin.data.tokens import tokenize
from qanet_reader.text.examples import Example


class Twin(NamedTuple):
    original: Example
    example: Example
    kind: str
    replacement: str


def is_held_out(replacement: str) -> bool:
    """A fixed quarter of all names, numbers and dates is put in by the probe, never in training."""
    return zlib.crc32(replacement.lower().encode()) % 4 == 0


def make_twins(
    examples: Sequence[Example], *, rate: float, seed: int, held_out: bool = False
) -> list[Twin]:
    """One twin for a share `rate` of the answerable questions that have something to swap."""
    chooser = random.Random(seed)
    shared: list[tuple[Example, set[str], list[Specifier]]] = []
    names: dict[int, list[str]] = defaultdict(list)
    context, words = None, set()
    for example in examples:
        if not example.answers:
            continue
        if example.contexts[0] != context:
            context = example.contexts[0]
            words = {word for word, _, _ in tokenize(context)}
            words |= {word.lower() for word in words}
        specifiers = [s for s in find_specifiers(example.question) if s.occurs_in(words)]
        shared.append((example, words, specifiers))
        for name in (s for s in specifiers if s.kind == "name"):
            names[len(name.words)].append(example.question[name.start : name.end])

    def options(specifier: Specifier) -> Iterator[str]:
        for _ in range(30):
            new = _draw(specifier, names, chooser)
            parts = [new] if specifier.kind != "name" else new.split()
            may_repeat = specifier.kind in ("ordinal", "opposite")
            if may_repeat or all(is_held_out(part) == held_out for part in parts):
                yield new

    twins = []
    for example, words, specifiers in shared:
        if not specifiers or chooser.random() >= rate:
            continue
        # The kind is drawn first, or names would crowd out the rest.
        kind = chooser.choice(sorted({specifier.kind for specifier in specifiers}))
        old = chooser.choice([specifier for specifier in specifiers if specifier.kind == kind])
        taken = words | {word.lower() for word, _, _ in tokenize(example.question)}
        fresh = (n for n in options(old) if taken.isdisjoint(w.lower() for w, _, _ in tokenize(n)))
        if new := next(fresh, None):
            twin = replace(
                example,
                id=f"{example.id}-twin",
                question=example.question[: old.start] + new + example.question[old.end :],
                answers=(),
                aliases=(),
                plausible_answers=example.answers or (),
                is_impossible=True,
            )
            twins.append(Twin(example, twin, kind, new))
    return twins


def _draw(specifier: Specifier, names: dict[int, list[str]], chooser: random.Random) -> str:
    word = specifier.words[0]
    if specifier.kind == "name":
        return chooser.choice(names[len(specifier.words)])
    if word in MONTHS:
        return chooser.choice(MONTHS)
    if specifier.kind == "date":
        step = 10 if word.endswith("s") else 1  # A decade stays a decade.
        return f"{int(word[:4]) + step * chooser.randint(-30 // step, 30 // step)}{word[4:]}"
    if specifier.kind == "number":
        return re.sub(r"\d+", lambda digits: _digits(len(digits[0]), chooser), word)
    if specifier.kind == "ordinal":
        series = next(series for series in ORDINALS if word.lower() in series)
        new = chooser.choice(series)
    else:
        new = OPPOSITES[word.lower()]
    return new.capitalize() if word[0].isupper() else new


def _digits(count: int, chooser: random.Random) -> str:
    return str(chooser.randrange(10 ** (count - 1), 10**count))
