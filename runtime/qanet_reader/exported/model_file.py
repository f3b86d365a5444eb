"""An exported model: its graph, and what its metadata holds. docs/model-files.md has the format."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from qanet_reader.errors import InputError
from qanet_reader.text.pieces import PieceCutter
from qanet_reader.text.tokens import Rules
from qanet_reader.text.windower import Windower

FORMAT = 3
SETTINGS, VOCABULARY, ENGLISH = "qanet.settings", "qanet.vocabulary.", "qanet.english"
PIECES, READER = "qanet.pieces", "qanet.reader"


class Graph:
    """Each call of `run` takes `threads` threads, and several threads may call it."""

    def __init__(self, source: str | os.PathLike | bytes, name: object, threads: int = 1) -> None:
        import onnxruntime  # Not above, where every `allennlp` command would wait for it.

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.enable_mem_pattern = False  # Hardly any two passes have one shape.
        try:
            self._session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
        except Exception:  # ONNX Runtime's errors have no base class of their own.
            raise InputError(
                f"{name}: this is not an exported model, or it is damaged. "
                "`allennlp export-onnx` makes one from an archive."
            ) from None
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self.outputs = [output.name for output in self._session.get_outputs()]
        self._inputs = [needed.name for needed in self._session.get_inputs()]

    def run(self, outputs: list[str], inputs: dict[str, np.ndarray]) -> list[Any]:
        """It takes from `inputs` what it needs."""
        return self._session.run(outputs, {name: inputs[name] for name in self._inputs})


class ModelFile(Graph):
    """A graph that needs no archive beside it."""

    def __init__(self, source: str | os.PathLike | bytes, name: object) -> None:
        super().__init__(source, name)
        self.name = name
        if SETTINGS not in self.metadata:
            raise InputError(
                f"{name}: this graph has format 1, which lacks its vocabulary. "
                "Run `allennlp export-onnx` on its archive again."
            )
        with self.reading_settings():
            self.settings: dict[str, Any] = json.loads(self.metadata[SETTINGS])
            if self.settings["format"] > FORMAT:
                raise InputError(
                    f"{name}: it has format {self.settings['format']}, and this qanet-reader "
                    f"reads up to {FORMAT}. Upgrade qanet-reader."
                )

    @contextmanager
    def reading_settings(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, zlib.error) as error:
            raise InputError(f"{self.name}: its settings are damaged ({error!r}).") from None

    def cutter(self) -> PieceCutter:
        return PieceCutter.of(self.metadata[PIECES], **self.settings["pieces"])

    def windower(self) -> Windower:
        return Windower(
            split=Rules(self.settings["tokenizer"]).split,
            is_word=lambda word: word in self._english,
            size=self.settings["window_size"],
            overlap=self.settings["window_overlap"],
            max_question_length=self.settings["max_question_length"],
            text_version=self.settings["text_version"],
        )

    @cached_property
    def _english(self) -> frozenset[str]:
        return frozenset(self.metadata[ENGLISH].split("\n"))
