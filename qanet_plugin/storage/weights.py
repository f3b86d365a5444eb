"""Writes tensors to a file that is whole or absent, and tells models apart."""

import errno
import hashlib
import os
import re
from typing import Any

import torch

from qanet_reader.files.writing import atomic_write


def save_tensors(state: Any, path: str | os.PathLike) -> None:
    with atomic_write(path) as partial:
        try:
            torch.save(state, partial)
        except RuntimeError as error:  # PyTorch's writer drops the system's own reason.
            if not re.search("unexpected pos|failed writing|iostream error", str(error)):
                raise
            raise OSError(errno.ENOSPC, "The write failed. Is the disk full?") from error


def fingerprint(model: torch.nn.Module) -> str:
    """Of its weights, and not of its threshold. A teacher's scores store it."""
    digest = hashlib.sha256()
    for parameter in model.parameters():
        digest.update(parameter.detach().flatten()[:4096].cpu().numpy().tobytes())
    return digest.hexdigest()
