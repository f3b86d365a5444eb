"""Training runs that receive a real SIGKILL."""

import itertools
import os
import signal
import tarfile
import threading
from pathlib import Path

import torch

from tests.support import train

SETTINGS = {
    "dataset_reader__unrelated_rate": 0,
    "trainer__num_epochs": 3,
    "trainer__checkpointer__save_every_num_batches": 2,
    "trainer__validation_metric": "-loss",
}


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def run(folder, environment, moment=None, number=0, recover=False):
    """Train, and die in the middle of the nth "save", just after it, or after `number` seconds."""
    os.environ.update(environment)
    torch.set_num_threads(1)
    calls, save, replace = itertools.count(), torch.save, Path.replace

    def torn_save(state, path):
        save(state, path)
        if next(calls) == number:
            os.truncate(path, os.path.getsize(path) // 2)
            die()

    def last_replace(source, target):
        replace(source, target)
        if target.suffix == ".th" and next(calls) == number:
            die()

    def start_timer(state, path):
        if next(calls) == 0:
            threading.Timer(number, die).start()
        save(state, path)

    if moment == "save":
        torch.save = torn_save
    elif moment == "after save":
        Path.replace = last_replace
    elif moment == "seconds":
        torch.save = start_timer
    elif moment == "archiving":
        tarfile.TarFile.addfile = lambda *arguments: die()
    train("qanet_small", folder, recover=recover, **SETTINGS)
