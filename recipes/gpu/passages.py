"""Gathers the passages that the student learns from, with their labelled questions.

python -m recipes.gpu.passages passages.jsonl prose/news.txt.gz manuals/usr/share/doc/sqlite3
"""

import argparse
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from qanet_plugin.data.augment.shortening import shortened
from qanet_plugin.data.augment.twins import make_twins
from qanet_plugin.data.formats.squad import read_examples
from qanet_reader.text.examples import Example
from recipes import sources
from recipes.gpu import shelf, texts
from recipes.gpu.shelf import Passage
from recipes.variations import as_list, as_records, beside_search_results, with_distraction

_FROM_EACH_MANUAL = 2500
_RUN = 13  # Unlabelled text that shares so many words in a row with SQuAD's dev file is left out.


def _label(example: Example) -> tuple[str, int, int]:
    text, start = example.answers[0] if example.answers else ("", 0)
    return example.question, start or 0, len(text)


def labelled(kind: str, examples: list[Example], chooser: random.Random) -> Iterator[Passage]:
    """Each passage, followed by its variations."""
    own = {example.contexts[0]: Passage(kind, example.contexts[0]) for example in examples}
    for example in examples:
        own[example.contexts[0]].labelled.append(_label(example))

    # Each style of question gets unanswerable ones too, so that style does not foretell the label.
    answerable = [example for example in examples if example.answers]
    twins = [twin.example for twin in make_twins(answerable, rate=1, seed=0)]
    for example in (*twins, *beside_search_results(answerable[::2], examples, chooser)):
        own[example.contexts[0]].unanswerable.append(example.question)

    listed = (as_list(shortened(example, 80), chooser) for example in answerable[::16])
    changed = [*with_distraction(answerable, chooser), *filter(None, listed)]
    changed += as_records(answerable, chooser)
    originals, variations = {e.id: e.contexts[0] for e in examples}, defaultdict(list)
    for example in changed:
        variations[originals[example.id]].append(example)
    for text, passage in own.items():
        yield passage
        for back, example in enumerate(variations[text], start=1):
            yield Passage("variation", example.contexts[0], [_label(example)], back=back)


def _runs(text: str) -> set[tuple[str, ...]]:
    words = re.findall(r"\w+", text.lower())
    return set(zip(*(words[at:] for at in range(_RUN)), strict=False))


def unlabelled(locations: list[Path]) -> Iterator[Passage]:
    dev = {example.contexts[0] for example in read_examples("$SQUAD_DIR/dev-v2.0.json")}
    in_dev = set[tuple[str, ...]]().union(*map(_runs, dev))
    for path in locations:
        kind = "manuals" if path.is_dir() else path.name.partition(".")[0]
        found = texts.manual(path, _FROM_EACH_MANUAL) if path.is_dir() else texts.prose(path)
        for text in dict.fromkeys(found):
            fits = 15 <= len(text.split()) <= 320 and not sources.HELD_OUT.search(text)
            if fits and in_dev.isdisjoint(_runs(text)):
                yield Passage(kind, text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("texts", nargs="*", type=Path, help="files of prose, and folders of HTML")
    args, chooser = parser.parse_args(), random.Random(0)
    passages = [
        *labelled("squad", sources.squad(), chooser),
        *labelled("others", sources.others(), chooser),
        *unlabelled(args.texts),
    ]
    shelf.write(passages, args.output)
    print(dict(Counter(passage.kind for passage in passages)))


if __name__ == "__main__":
    main()
