"""Clocks, memory, and running a job in a process of its own."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

ROOT = Path(__file__).parent.parent
CUDA_DEVICE = 0 if torch.cuda.is_available() else -1


class JobFailed(Exception):
    pass


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if CUDA_DEVICE >= 0:
        torch.cuda.synchronize()
    return time.perf_counter() - start


def seconds_since_launch() -> float:
    return time.time() - float(os.environ["BENCHMARK_LAUNCHED"])


def peak_megabytes() -> float:
    """This process's peak resident memory. Neither side starts workers."""
    # Linux only. getrusage is no substitute: it would count the parent's memory at the fork.
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def run_job(
    module: str, job: str, environment: dict[str, str], **arguments: Any
) -> dict[str, float]:
    """Call `job(**arguments)` of a module in this package, in a new process."""
    code = f"from benchmarks.{module} import {job} as job; import json, sys; "
    code += "print(json.dumps(job(**json.loads(sys.argv[1]))))"
    result = subprocess.run(
        [sys.executable, "-c", code, json.dumps(arguments)],
        env={**os.environ, **environment, "BENCHMARK_LAUNCHED": str(time.time())},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise JobFailed(result.stderr.strip()[-2000:] or f"exit status {result.returncode}")
    return json.loads(result.stdout.splitlines()[-1])
