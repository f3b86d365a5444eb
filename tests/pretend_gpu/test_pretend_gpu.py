"""Runs the CUDA branches on a CPU. It checks no real kernel, cuDNN, NCCL or speed."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.support import ROOT

HERE = Path(__file__).parent


@pytest.mark.skipif(
    torch.__version__ != "2.13.0+cpu" or not shutil.which("c++"),
    reason="it needs the CPU build of torch 2.13.0, and a C++ compiler",
)
@pytest.mark.slow
def test_the_cuda_branches_keep_cudas_rules(tmp_path):
    home, shim = Path(torch.__file__).parent, tmp_path / "shim.so"
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{home}/include", f"-L{home}/lib"]
    libraries = ["-lc10", "-ltorch_cpu", f"-Wl,-rpath,{home}/lib"]
    subprocess.run(["c++", *flags, HERE / "shim.cpp", *libraries, "-o", shim], check=True)
    code = "import ctypes, sys; ctypes.CDLL(sys.argv.pop()); import pytest; sys.exit(pytest.main())"
    command = [sys.executable, "-c", code, HERE / "cases.py", "-q", "--tb=short", shim]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-9000:] + result.stderr[-2000:]
