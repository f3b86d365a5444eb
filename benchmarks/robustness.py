"""How many of a model's answers stay the same when questions or passages are written otherwise."""

import argparse
import random
import re
import statistics
import textwrap
from collections.abc import Callable
from functools import cache

from qanet_plugin import Reader
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.metrics.answer_scores import exact_and_f1

Change = Callable[[str], str]
_LIGATURES = {"ffi": "\ufb03", "ffl": "\ufb04", "ff": "\ufb00", "fi": "\ufb01", "fl": "\ufb02"}


def _split_words(mark: str, share: float) -> Change:
    def change(text: str) -> str:
        chooser = random.Random(text)

        def split(word: re.Match[str]) -> str:
            at = chooser.randint(2, len(word[0]) - 3)
            return word[0][:at] + mark + word[0][at:] if chooser.random() < share else word[0]

        return re.sub(r"\b[A-Za-z][a-z]{5,}\b", split, text)

    return change


def _colour(text: str) -> str:
    return re.sub(r"\b[A-Z0-9]\w+", "\x1b[1;31m\\g<0>\x1b[0m", text)


QUESTIONS: dict[str, Change] = {
    "lower case, no question mark": lambda text: text.lower().rstrip("? "),
    "capitals": str.upper,
    "title case": str.title,
    "no question mark": lambda text: text.rstrip("? "),
}
PASSAGES: dict[str, Change] = {
    "ligatures": lambda text: re.sub("|".join(_LIGATURES), lambda m: _LIGATURES[m[0]], text),
    "soft hyphens": _split_words("\xad", 0.5),
    "split words": _split_words("-\n", 0.1),
    "colour codes": _colour,
    "no space after a full stop": lambda text: re.sub(r"\. (?=[A-Z])", ".", text),
    "wrapped at 72": lambda text: textwrap.fill(text, 72),
}


def _letters(answer: str) -> str:
    """An answer without anything that the changes add or remove."""
    for letters, ligature in _LIGATURES.items():
        answer = answer.replace(ligature, letters)
    return re.sub(r"\x1b\[[\d;]*m|[-\s\xad]", "", answer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", nargs="?", default="qanet-distilled")
    parser.add_argument("--only", default="", help="a pattern for the changes' names")
    args = parser.parse_args()
    reader, examples = Reader.load(args.archive), read_examples("$SQUAD_DIR/dev-v2.0.json")

    def answers(question: Change = str, passage: Change = str) -> list[str]:
        passage = cache(passage)
        pairs = ((question(e.question), passage(e.contexts[0])) for e in examples)
        return [prediction.answer for prediction in reader.answer_batch(pairs)]

    clean = answers()
    pairs = zip(clean, examples, strict=True)
    print(f"F1 {100 * statistics.mean(exact_and_f1(a, e.gold_texts)[1] for a, e in pairs):.2f}")
    for name, change in (QUESTIONS | PASSAGES).items():
        if re.search(args.only, name):
            changed = answers(question=change) if name in QUESTIONS else answers(passage=change)
            same = (_letters(a) == _letters(b) for a, b in zip(clean, changed, strict=True))
            print(f"{name}: {100 * statistics.mean(same):.2f}% stay the same", flush=True)


if __name__ == "__main__":
    main()
