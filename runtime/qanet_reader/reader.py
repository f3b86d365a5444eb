"""The Python API, over an exported model."""

import os
from dataclasses import fields
from pathlib import Path
from typing import Any

from qanet_reader.api import BaseReader
from qanet_reader.errors import InputError
from qanet_reader.exported.model_file import ModelFile
from qanet_reader.exported.span_reader import OnnxReader
from qanet_reader.files.streams import existing_path
from qanet_reader.pipeline import Decision, Pipeline
from qanet_reader.text.records import checked

DEFAULT_MODEL = Path(__file__).parent / "pretrained" / "qanet-distilled.onnx"

_OVERRIDES = {
    "model.threshold": (float, int),
    "model.always_answer": (bool,),
    "model.max_answer_length": (int,),
}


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
        """Open a file from `allennlp export-onnx`. `overrides`: `{"model.threshold": 0.3}`."""
        if threads is not None and checked(threads, "threads", int) < 1:
            raise InputError(f"threads must be at least 1, not {threads}.")
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        threads = threads or min(cores or 1, 8)
        is_default = path == DEFAULT_MODEL.stem and not os.path.isfile(path)
        model = ModelFile(DEFAULT_MODEL if is_default else existing_path(path), path)
        for key, value in (overrides or {}).items():
            if key not in _OVERRIDES:
                raise InputError(f'An exported model can change {list(_OVERRIDES)}, not "{key}".')
            model.settings[key.removeprefix("model.")] = checked(value, key, *_OVERRIDES[key])
        with model.reading_settings():
            decision = Decision(*(model.settings[field.name] for field in fields(Decision)))
            return cls(
                Pipeline(model.windower().batch, OnnxReader(model, threads), decision, threads)
            )
