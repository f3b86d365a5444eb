"""How time and memory grow: `documents` with a document's length, `data` with a file's."""

import argparse
import itertools
import os
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.measure import peak_megabytes, run_job, seconds
from benchmarks.samples import write_squad
from qanet_plugin import Reader
from qanet_plugin.archives.locating import DEFAULT_MODEL
from qanet_plugin.data.formats.squad import read_examples

QUESTION = "In which year did William Herschel discover Uranus?"
SENTENCE = "William Herschel discovered the planet Uranus in 1781."


def long_document(archive: str, filler: str, words: int, places: int) -> dict[str, float]:
    """Hides one sentence among dev passages, at evenly spaced places from first to last."""
    text = list(itertools.islice(itertools.cycle(Path(filler).read_text().split()), words))
    ends = [0, *(index + 1 for index, word in enumerate(text) if word.endswith("."))]
    reader, answers = Reader.load(archive), []
    reader.answer(QUESTION, SENTENCE)
    loaded, elapsed = peak_megabytes(), 0.0
    for number in range(places):
        at = ends[(len(ends) - 1) * number // (places - 1) if places > 1 else len(ends) // 2]
        document = " ".join([*text[:at], SENTENCE, *text[at:]])
        elapsed += seconds(lambda d=document: answers.append(reader.answer(QUESTION, d).answer))  # type: ignore[misc]
    return {
        "seconds": elapsed / places,
        "loaded_mb": loaded,
        "peak_mb": peak_megabytes(),
        "found": answers.count("1781"),
        "places": places,
    }


def _documents(archive: str, folder: Path) -> None:
    passages = dict.fromkeys(e.contexts[0] for e in read_examples("$SQUAD_DIR/dev-v2.0.json"))
    filler = folder / "filler.txt"
    filler.write_text("\n".join(passages))
    for words, places in ((10_000, 11), (100_000, 11), (1_000_000, 1)):
        arguments = {
            "archive": os.path.abspath(archive) if os.path.exists(archive) else archive,
            "filler": str(filler),
            "words": words,
            "places": places,
        }
        print(f"{words:,} words:", run_job("scaling", "long_document", {}, **arguments))


def _data(folder: Path) -> None:
    examples, path = read_examples("$SQUAD_DIR/train-v2.0.json"), folder / "train.json"
    for copies in (1, 10):
        # Each copy's texts differ, so that none is stored once for all of them.
        distinct = [
            replace(e, question=f"{e.question} {copy}", contexts=(f"{e.contexts[0]} {copy}",))
            for copy in range(copies)
            for e in examples
        ]
        write_squad(path, distinct)
        for cache in ("cold", "warm"):
            result = run_job("jobs", "whole_file", {"QANET_CACHE": str(folder)}, data=str(path))
            print(f"{len(distinct):,} questions, {cache} cache:", result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["documents", "data"])
    parser.add_argument("archive", nargs="?", default=DEFAULT_MODEL)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.what == "documents":
            _documents(args.archive, Path(folder))
        else:
            _data(Path(folder))


if __name__ == "__main__":
    main()
