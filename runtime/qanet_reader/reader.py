"""The Python API, over an exported model."""

import os
from typing import Any

from qanet_reader.api import BaseReader
from qanet_reader.errors import InputError
from qanet_reader.exported.loading import SHIPPED, load_pipeline
from qanet_reader.files.streams import existing_path
from qanet_reader.pipeline import Pipeline
from qanet_reader.text.records import checked
from qanet_reader.threads import cores

DEFAULT_MODEL = "qanet-verified"


class Reader(BaseReader):
    """Answers questions with a trained model. Several threads may share one."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    @property
    def pipeline(self) -> Pipeline:
        return self._pipeline

    @classmethod
    def load(
        cls,
        path: str | os.PathLike = DEFAULT_MODEL,
        *,
        overrides: dict[str, Any] | None = None,
        threads: int | None = None,
    ) -> "Reader":
        """Open a shipped model by its name, or a file from `allennlp export-onnx`.

        `overrides` changes its decision: `{"model.threshold": 0.3}`.
        """
        if threads is not None and checked(threads, "threads", int) < 1:
            raise InputError(f"threads must be at least 1, not {threads}.")
        is_shipped = path in SHIPPED and not os.path.isfile(path)
        if not is_shipped and not os.path.exists(os.path.expanduser(path)):
            raise InputError(
                f"{path}: no such file, and none of the shipped models: {', '.join(SHIPPED)}."
            )
        file = SHIPPED[str(path)] if is_shipped else existing_path(path)
        reader = cls(load_pipeline(file, overrides or {}, threads or min(cores(), 8)))
        reader.threads = threads
        reader.remember(path if is_shipped else file, overrides=overrides, threads=threads)
        return reader
