"""The runtime beside its peers, in one run: size, launch and speed."""

import json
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

import qanet_reader
from benchmarks.measure import ROOT
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.tools.export.models import export
from qanet_reader.exported.loading import SHIPPED

# A small parent, because a child's peak memory starts at its parent's.
_LAUNCH = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024e-6)
"""
_PEER = "deepset/tinyroberta-squad2"


def launch(*command: object) -> tuple[float, float]:
    """Seconds from launch to exit, and peak memory in MB."""
    printed = subprocess.check_output([sys.executable, "-S", "-c", _LAUNCH, *map(str, command)])
    elapsed, memory = map(float, printed.split())
    return round(elapsed, 2), round(memory)


def alternating(jobs: dict[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """The median, the lowest and the highest."""
    by_round = [[job() for job in jobs.values()] for _ in range(rounds)]
    return {
        name: [round(f(values), 3) for f in (median, min, max)]
        for name, values in zip(jobs, zip(*by_round, strict=True), strict=True)
    }


def install(folder: Path, runtime: Path = ROOT / "runtime") -> tuple[Path, float]:
    """The `qanet` command of a new environment, and that environment's MiB before bytecode."""
    venv.create(folder / "env", symlinks=True)
    source = shutil.copytree(runtime, folder / "source")
    pip = [sys.executable, "-m", "pip", "--python", folder / "env/bin/python", "install"]
    subprocess.run([*map(str, pip), "--quiet", "--no-compile", str(source)], check=True)
    size = sum(path.stat().st_size for path in (folder / "env/lib").rglob("*") if path.is_file())
    compile_all = [folder / "env/bin/python", "-m", "compileall", "-qq", folder / "env/lib"]
    subprocess.run([*map(str, compile_all)], check=False)
    return folder / "env/bin/qanet", round(size / 2**20)


def launching(qanet: Path) -> dict[str, object]:
    asking = (qanet, "answer", "When was Uranus discovered?", ROOT / "fixtures/uranus.txt")
    commands = {name: (*asking, "--model", name) for name in SHIPPED}
    jobs = {f"{name}, s": lambda c=command: launch(*c)[0] for name, command in commands.items()}
    memory = {f"{name}, MB": launch(*command)[1] for name, command in commands.items()}
    return {**alternating(jobs, 5), **memory}  # type: ignore[arg-type]


def answering(folder: Path) -> dict[str, object]:
    """Questions a processor-second. The peer is exported as our verifier is: fused, and in int8."""
    export(_PEER, folder / "peer.onnx")
    models = {name: name for name in SHIPPED} | {_PEER: str(folder / "peer.onnx")}
    readers = {name: qanet_reader.Reader.load(model, threads=1) for name, model in models.items()}
    examples = read_examples("$SQUAD_DIR/dev-v2.0.json")
    passages = list(dict.fromkeys(example.contexts[0] for example in examples))
    whole = set(passages[::60])  # With all their questions, as in the file.
    samples = {
        "SQuAD dev": [(e.question, e.contexts[0]) for e in examples if e.contexts[0] in whole]
    }
    samples["500 words"] = [
        (
            e.question,
            " ".join(" ".join(passages[passages.index(e.contexts[0]) :][:12]).split()[:500]),
        )
        for e in examples[:-200:250]
    ]

    def rate(reader: qanet_reader.Reader, pairs: list[tuple[str, str]]) -> float:
        start = time.process_time()
        reader.answer_batch(pairs)
        return len(pairs) / (time.process_time() - start)

    jobs: dict[str, Callable[[], float]] = {
        f"{sample}, {name}": partial(rate, reader, pairs)
        for sample, pairs in samples.items()
        for name, reader in readers.items()
    }
    return dict(alternating(jobs, 3))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        qanet, size = install(Path(name))
        print(json.dumps({"installed, MiB": round(size), **launching(qanet)}), flush=True)
        print(json.dumps(answering(Path(name))), flush=True)


if __name__ == "__main__":
    main()
