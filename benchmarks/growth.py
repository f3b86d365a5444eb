"""A folder's cost as it grows, beside the runtime of an earlier commit.

python -m benchmarks.growth --against COMMIT
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measure import ROOT
from benchmarks.runtime import alternating, install, launch
from qanet_plugin.data.formats.squad import read_examples
from qanet_reader import Folder, Reader
from qanet_reader.documents.vectors import Vectors

_WORDS_PER_FILE = 2000
_SMALL, _LARGE = 10**6, 10**7
_ASKING = """import statistics, sys, time, qanet_reader
folder, spent = qanet_reader.Folder(qanet_reader.Reader.load(), sys.argv[1]), []
for question in sys.argv[2:]:
    start = time.process_time()
    folder.answer(question)
    spent.append(time.process_time() - start)
print(statistics.median(spent))
"""


def _write(folder: Path, words: int, paragraphs: list[str]) -> None:
    """Paragraphs are drawn at random, so they recur in the larger folder."""
    folder.mkdir()
    chooser = random.Random(0)
    for number in range(words // _WORDS_PER_FILE):
        text, count = [], 0
        while count < _WORDS_PER_FILE:
            text.append(chooser.choice(paragraphs))
            count += len(text[-1].split())
        (folder / f"{number}.txt").write_text("\n\n".join(text))


def _fill_with_random_vectors(folder: Path) -> None:
    """They take as long to search as real ones, and no time to make."""
    vectors, generator = Vectors(Folder(Reader.load(), folder).index), np.random.default_rng(0)
    rows = vectors.missing()[1]
    for at in range(0, len(rows), 1000):
        jobs = vectors.jobs(rows[at : at + 1000])
        vectors.store([(job.meaning, generator.bytes(384 * len(job.parts))) for job in jobs])


def _run(cache: Path, job: Callable[..., object], *command: object) -> object:
    """Each runtime has its own cache, or it would delete the other's indexes."""
    os.environ["QANET_CACHE"] = str(cache)
    return job(*command)


def _per_question(python: Path, *arguments: object) -> float:
    return float(subprocess.check_output([python, "-I", "-c", _ASKING, *map(str, arguments)]))


def measure(scratch: Path, commit: str) -> dict[str, object]:
    examples = read_examples("$SQUAD_DIR/train-v2.0.json")
    paragraphs = sorted({example.contexts[0] for example in examples})
    questions = [example.question for example in examples[::13_000]]
    packed = subprocess.check_output(["git", "archive", commit, "runtime"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", scratch], input=packed, check=True)
    sources = {commit: scratch / "runtime", "now": ROOT / "runtime"}
    figures, jobs = dict[str, object](), {}
    for words in (_SMALL, _LARGE):
        _write(scratch / str(words), words, paragraphs)
    for name, source in sources.items():
        qanet, figures[f"{name}: installed, MiB"] = install(scratch / name, source)
        run = partial(_run, scratch / name / "cache")
        for words in (_SMALL, _LARGE) if name == "now" else (_SMALL,):
            key, asking = f"{name}, {words:,} words", ("answer", questions[0], scratch / str(words))
            figures[f"{key}: the first answer, s and MB"] = run(launch, qanet, *asking)
            if name == "now" and words == _SMALL:
                figures[f"{key}: index, s and MB"] = run(launch, qanet, "index", asking[-1])
            elif name == "now":
                run(_fill_with_random_vectors, asking[-1])
            figures[f"{key}: a later answer, s and MB"] = run(launch, qanet, *asking)
            arguments = (qanet.with_name("python"), asking[-1], *questions)
            jobs[f"{key}: a question, processor-seconds"] = partial(run, _per_question, *arguments)
    return figures | alternating(jobs, 3)  # type: ignore[arg-type]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default="9a042d8", metavar="COMMIT")
    commit = parser.parse_args().against
    with tempfile.TemporaryDirectory() as name:
        for key, value in measure(Path(name), commit).items():
            print(json.dumps({key: value}))


if __name__ == "__main__":
    main()
