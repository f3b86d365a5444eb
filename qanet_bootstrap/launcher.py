"""The `allennlp` command until AllenNLP is installed, which then replaces it with its own."""

import importlib
import importlib.util
import os
import shlex
import subprocess
import sys
from pathlib import Path

_INSTALL = [
    *(sys.executable, "-m", "pip", "install", "--no-deps", "--require-hashes"),
    *("-r", str(Path(__file__).with_name("allennlp.txt"))),
]


def allennlp_is_installed() -> bool:
    return importlib.util.find_spec("allennlp") is not None


def how_to_install() -> str:
    return f"allennlp==2.10.1 is not installed. Install it with:\n    {shlex.join(_INSTALL)}"


def main() -> None:
    if not allennlp_is_installed():
        _install()
    from allennlp.__main__ import run

    run()


def _install() -> None:
    if os.environ.get("QANET_AUTO_INSTALL") == "0":
        sys.exit(how_to_install())
    print("Installing the hash-pinned allennlp==2.10.1 with --no-deps (once).", file=sys.stderr)
    result = subprocess.run(_INSTALL, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{result.stderr.strip()}\n\n{how_to_install()}")
    importlib.invalidate_caches()
