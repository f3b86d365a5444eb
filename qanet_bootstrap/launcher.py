"""The `allennlp` command until AllenNLP is installed, which then replaces it with its own."""

import importlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from importlib.machinery import PathFinder
from pathlib import Path

_PINNED = ["--no-deps", "--require-hashes", "-r", str(Path(__file__).with_name("allennlp.txt"))]
_INSTALL = [sys.executable, "-m", "pip", "install", *_PINNED]


def allennlp_is_installed() -> bool:
    return importlib.util.find_spec("allennlp") is not None


def _command() -> list[str] | None:
    """uv makes environments that have no pip."""
    # Asked the usual way, setuptools would take this process for pip and break `torch.compile`.
    if PathFinder.find_spec("pip"):
        return _INSTALL
    uv = os.environ.get("UV") or shutil.which("uv")
    return [uv, "pip", "install", "--python", sys.executable, *_PINNED] if uv else None


def how_to_install() -> str:
    commands = [_command()] if _command() else [[sys.executable, "-m", "ensurepip"], _INSTALL]
    lines = "".join(f"\n    {shlex.join(command or [])}" for command in commands)
    return f"allennlp==2.10.1 is not installed. Install it with:{lines}"


def main() -> None:
    if not allennlp_is_installed():
        _install()
    from allennlp.__main__ import run

    run()


def _install() -> None:
    if os.environ.get("QANET_AUTO_INSTALL") == "0" or not (command := _command()):
        sys.exit(how_to_install())
    print("Installing the hash-pinned allennlp==2.10.1 with --no-deps (once).", file=sys.stderr)
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{result.stderr.strip()}\n\n{how_to_install()}")
    importlib.invalidate_caches()
