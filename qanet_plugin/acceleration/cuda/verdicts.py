"""Runs a trial where it can do no harm, and remembers how it went.

A faulty kernel ruins its process's GPU context, so that is a child process.
"""

import hashlib
import logging
import os
import pickle
import platform
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import torch

from qanet_plugin.acceleration.cuda.trial import Fault, Trial
from qanet_reader.files.writing import atomic_write, cache_directory

logger = logging.getLogger(__name__)

_SECONDS = 900
_NO_DEVICE = 3  # The child's exit status.
_CODE = ("acceleration", "models", "modules", "training")
_PASSING = ("out of memory", "timed out", "signal")  # Another run may not meet these.


def fault_of(trial: Trial, device: torch.device) -> str | None:
    """Why the fast path must not be used, or None if it has passed."""
    path = cache_directory() / "verdicts" / f"{_key(trial, device)}.txt"
    with suppress(OSError):
        return ((fault := path.read_text()) and f"{fault} (delete {path} to try again)") or None
    logger.warning("Checking the fast path on this GPU. That is done once, and may take a minute.")
    with tempfile.TemporaryDirectory() as folder:
        try:
            torch.save(trial, file := Path(folder, "trial"))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            return f"a part cannot be copied for the check ({error})"
        try:
            fault = _in_a_child(file, device)
        except _NoSecondContext:
            _remember(path, "an earlier check ended its process")
            fault = _outcome(_loaded(file))
            path.unlink(missing_ok=True)
    if not any(sign in fault for sign in _PASSING):
        _remember(path, fault)
    return fault or None


class _NoSecondContext(Exception):
    """The GPU is in exclusive mode, and this process has it."""


def _in_a_child(file: Path, device: torch.device) -> str:
    code = f"from {__name__} import main; main()"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", "-c", code, str(file), str(device)]
    try:
        child = subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return "its check timed out"
    if child.returncode == _NO_DEVICE:
        raise _NoSecondContext
    if (outcome := file.with_name("outcome")).exists():
        return outcome.read_text()
    last = child.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
    ending = f"signal {-child.returncode}" if child.returncode < 0 else "an error"
    return f"its check ended with {ending}: {last}"


def main() -> None:
    file, device = Path(sys.argv[1]), torch.device(sys.argv[2])
    try:
        if device.type == "cuda":
            torch.cuda.set_device(device)
            torch.zeros(1, device=device)
    except RuntimeError as error:
        sys.exit(_NO_DEVICE if "busy or unavailable" in str(error) else str(error).splitlines()[0])
    file.with_name("outcome").write_text(_outcome(_loaded(file)))


def _loaded(file: Path) -> Trial:
    return torch.load(file, weights_only=False)  # This program has just written it.


def _outcome(trial: Trial) -> str:
    try:
        trial.run()
    except Fault as fault:
        return str(fault)
    except Exception as error:
        return f"its check failed with {type(error).__name__}: {' '.join(str(error).split())[:300]}"
    return ""


def _remember(path: Path, fault: str) -> None:
    with suppress(OSError), atomic_write(path) as partial:
        partial.write_text(fault)


def _key(trial: Trial, device: torch.device) -> str:
    """The card, the versions, the code, and what is tried."""
    facts: list[object] = [torch.__version__, platform.python_version(), shutil.which("gcc")]
    if device.type == "cuda":
        facts += [torch.cuda.get_device_name(device), torch.cuda.get_device_capability(device)]
    with suppress(metadata.PackageNotFoundError):
        facts.append(metadata.version("triton"))
    facts += [trial.training, trial.encoders, trial.model, trial.size]
    facts += [getattr(layer, "head_shape", None) for e in trial.encoders for layer in e.sublayers]
    if trial.updating:
        facts += [*map(type, trial.updating), trial.model.precision, len(trial.batches[0][1].spans)]
    key, package = hashlib.sha256(repr(facts).encode()), Path(__file__).parents[2]
    for source in sorted(path for name in _CODE for path in (package / name).rglob("*.py")):
        key.update(source.read_bytes())
    return key.hexdigest()[:24]
