"""`qanet_reader` beside the plugin, in one run: size, launch, memory, speed and a folder's growth.

python -m benchmarks.runtime prose/*.txt.gz
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import qanet_plugin
import qanet_reader
from benchmarks.measure import ROOT, seconds
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.data.formats.text import read_text

# A small parent, because a child's peak memory starts at its parent's.
_LAUNCH = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024e-6)
"""
_WORDS_PER_FILE = 2000


def _launch(*command: object) -> tuple[float, float]:
    """Seconds from launch to exit, and peak memory in MB."""
    printed = subprocess.check_output([sys.executable, "-S", "-c", _LAUNCH, *map(str, command)])
    elapsed, memory = map(float, printed.split())
    return elapsed, memory


def _alternating(jobs: dict[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """The median, the lowest and the highest."""
    by_round = [[job() for job in jobs.values()] for _ in range(rounds)]
    return {
        name: [round(f(values), 3) for f in (median, min, max)]
        for name, values in zip(jobs, zip(*by_round, strict=True), strict=True)
    }


def install(folder: Path) -> tuple[Path, float]:
    """The `qanet` command of a new environment, and that environment's MiB before bytecode."""
    venv.create(folder / "env", symlinks=True)
    source = shutil.copytree(ROOT / "runtime", folder / "source")
    pip = [sys.executable, "-m", "pip", "--python", folder / "env/bin/python", "install"]
    subprocess.run([*map(str, pip), "--quiet", "--no-compile", str(source)], check=True)
    size = sum(path.stat().st_size for path in (folder / "env/lib").rglob("*") if path.is_file())
    compile_all = [folder / "env/bin/python", "-m", "compileall", "-qq", folder / "env/lib"]
    subprocess.run([*map(str, compile_all)], check=False)
    return folder / "env/bin/qanet", size / 2**20


def launching(qanet: Path) -> dict[str, object]:
    ours = (qanet, "answer", "When was Uranus discovered?", ROOT / "fixtures/uranus.txt")
    theirs = (sys.executable, "-c", "import allennlp.commands")
    jobs = {"qanet answer, s": ours, "import allennlp.commands, s": theirs}
    times = _alternating({k: lambda c=c: _launch(*c)[0] for k, c in jobs.items()}, 5)  # type: ignore[misc]
    return {**times, "qanet answer, MB": round(_launch(*ours)[1])}


def answering() -> dict[str, object]:
    pairs = [(e.question, e.contexts) for e in read_examples("$SQUAD_DIR/dev-v2.0.json")]
    readers = {
        "qanet_reader": qanet_reader.Reader.load(),
        "plugin": qanet_plugin.Reader.load(),
        "plugin, qanet-small": qanet_plugin.Reader.load("qanet-small"),
    }
    ours, theirs = (readers[name].answer_batch(pairs) for name in list(readers)[:2])
    same = sum((a.start, a.end) == (b.start, b.end) for a, b in zip(ours, theirs, strict=True))
    some = [pair for first in range(0, len(pairs), 512) for pair in pairs[first : first + 96]]
    jobs = {
        f"{name}, questions/s": lambda r=reader: len(some) / seconds(partial(r.answer_batch, some))
        for name, reader in readers.items()
    }
    return {"same answers, %": 100 * same / len(pairs), **_alternating(jobs, 3)}  # type: ignore[arg-type]


def growing(qanet: Path, folder: Path, prose: list[str]) -> dict[str, object]:
    """Paragraphs are drawn at random, so they recur if there is less prose than a folder holds."""
    chooser, figures, jobs = random.Random(0), dict[str, object](), {}
    paragraphs = [line for name in prose for line in read_text(name).splitlines()]
    questions = [e.question for e in read_examples("$SQUAD_DIR/dev-v2.0.json")[::150]]
    reader = qanet_reader.Reader.load()
    for words in (10**6, 10**7):
        (documents := folder / str(words)).mkdir()
        for number in range(words // _WORDS_PER_FILE):
            text, count = [], 0
            while count < _WORDS_PER_FILE:
                text.append(chooser.choice(paragraphs))
                count += len(text[-1].split())
            (documents / f"{number}.txt").write_text("\n\n".join(text))
        command = (qanet, "answer", questions[0], documents)
        elapsed, memory = _launch(*command)
        figures[f"{words:,} words: indexing, words/s and MB"] = [
            round(words / elapsed),
            round(memory),
        ]
        figures[f"{words:,} words: a question, MB"] = round(_launch(*command)[1])
        jobs[f"{words:,} words: qanet answer, s"] = lambda c=command: _launch(*c)[0]
        jobs[f"{words:,} words: Folder.answer, s"] = partial(
            _per_question, qanet_reader.Folder(reader, documents), questions
        )
    return figures | _alternating(jobs, 3)  # type: ignore[arg-type]


def _per_question(folder: qanet_reader.Folder, questions: list[str]) -> float:
    start = time.perf_counter()
    for question in questions:
        folder.answer(question)
    return (time.perf_counter() - start) / len(questions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prose", nargs="*", help="text with a paragraph a line, to fill folders")
    prose = parser.parse_args().prose
    with tempfile.TemporaryDirectory() as name:
        qanet, size = install(Path(name))
        print(json.dumps({"installed, MiB": round(size), **launching(qanet)}), flush=True)
        print(json.dumps(answering()), flush=True)
        os.environ["QANET_CACHE"] = str(Path(name, "cache"))
        if prose:
            print(json.dumps(growing(qanet, Path(name), prose)))


if __name__ == "__main__":
    main()
