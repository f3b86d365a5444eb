"""Compiles the kernels for this machine on first use."""

import ctypes
import hashlib
import logging
import os
import platform
import shlex
import subprocess
from functools import cache
from pathlib import Path

from qanet_reader.files.writing import atomic_write, cache_directory

logger = logging.getLogger(__name__)

_SOURCES = Path(__file__).parent
_FLAGS = ["-std=c++17", "-O3", "-march=native", "-ffp-contract=fast", "-fno-math-errno"]
# The systems on which the kernels have been compared with PyTorch. QANET_KERNELS=1 tries any other.
_CHECKED = [("Linux", "x86_64")]


def compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX") or "c++")


@cache
def load() -> ctypes.CDLL | None:
    """The compiled kernels, or None where they cannot be built."""
    system = (platform.system(), platform.machine())
    if system not in _CHECKED and os.environ.get("QANET_KERNELS") != "1":
        return None
    try:
        return ctypes.CDLL(str(_build()))
    except (OSError, subprocess.CalledProcessError) as error:
        logger.warning(
            "The CPU kernels could not be built (%s). Plain PyTorch gives the same results, more "
            "slowly. Install g++, or set QANET_KERNELS=0 to hide this message.",
            getattr(error, "stderr", b"").decode(errors="replace").strip()[:300] or error,
        )
        return None


def loaded() -> ctypes.CDLL:
    """The kernels, once `operators.can_run` has said yes."""
    kernels = load()
    assert kernels is not None
    return kernels


def _build() -> Path:
    def run(*arguments: str) -> bytes:
        command = [*compiler(), *_FLAGS, *arguments]
        return subprocess.run(command, input=b"", capture_output=True, check=True).stdout

    # The compiler's macros name its version and this CPU's instructions, so a home folder that
    # several machines share never hands one of them another's build.
    key = hashlib.sha256(
        run("-dM", "-E", "-x", "c++", "-") + " ".join([*compiler(), *_FLAGS]).encode()
    )
    for source in sorted([*_SOURCES.glob("*.h"), *_SOURCES.glob("*.cpp")]):
        key.update(source.read_bytes())
    library = cache_directory() / f"kernels-{key.hexdigest()[:16]}.so"
    if not _is_whole(library):
        logger.info("Compiling the CPU kernels (once) to %s", library)
        with atomic_write(library) as partial:
            build = ("-shared", "-fPIC", str(_SOURCES / "kernels.cpp"), "-o", str(partial))
            try:
                run("-fopenmp", *build)
            except subprocess.CalledProcessError:
                run("-fopenmp-simd", *build)
                logger.warning("The compiler has no OpenMP, so the kernels will use one thread.")
            code = partial.read_bytes()
            partial.write_bytes(code + hashlib.sha256(code).digest())
    return library


def _is_whole(library: Path) -> bool:
    """Loading a damaged library kills the process, so each ends in its own checksum."""
    content = library.read_bytes() if library.exists() else b""
    return hashlib.sha256(content[:-32]).digest() == content[-32:]
