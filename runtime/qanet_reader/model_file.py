"""An exported model: its graph, and what its metadata holds. docs/export.md has the format."""

import json
import os
from functools import cached_property
from typing import Any

import numpy as np

from qanet_reader.errors import InputError
from qanet_reader.text.tokens import Rules

FORMAT = 2
SETTINGS, VOCABULARY, ENGLISH = "qanet.settings", "qanet.vocabulary.", "qanet.english"
_UNKNOWN = 1


class ModelFile:
    """Each call of `run` takes one thread, and several threads may call it."""

    def __init__(self, path: str | os.PathLike) -> None:
        import onnxruntime  # Not above, where every `allennlp` command would wait for it.

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        options.enable_mem_pattern = False  # Hardly any two passes have one shape.
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception:  # ONNX Runtime's errors have no base class of their own.
            raise InputError(
                f"{path}: this is not an exported model, or it is damaged. "
                "`allennlp export-onnx` makes one from an archive."
            ) from None
        self._metadata = self._session.get_modelmeta().custom_metadata_map
        if SETTINGS not in self._metadata:
            raise InputError(
                f"{path}: this graph works only beside its archive, in qanet-plugin. "
                "Run `allennlp export-onnx` again."
            )
        try:
            self._read_metadata(path)
        except InputError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path}: its settings are damaged ({error!r}).") from None

    def _read_metadata(self, path: str | os.PathLike) -> None:
        self.settings: dict[str, Any] = json.loads(self._metadata[SETTINGS])
        if self.settings["format"] > FORMAT:
            raise InputError(
                f"{path}: it has format {self.settings['format']}, and this qanet-reader reads up "
                f"to {FORMAT}. Upgrade qanet-reader."
            )
        self.rules = Rules(self.settings["tokenizer"])
        self._known = {}
        for name in self.settings["inputs"]:
            entries = self._metadata.pop(VOCABULARY + name).split("\n")
            self._known[name] = dict(zip(entries, range(len(entries)), strict=True))
        self._needed = [needed.name for needed in self._session.get_inputs()]

    @cached_property
    def _english(self) -> frozenset[str]:
        return frozenset(self._metadata[ENGLISH].split("\n"))

    def is_word(self, word: str) -> bool:
        return word in self._english

    def indexed(self, words: list[str]) -> dict[str, np.ndarray]:
        """The graph's inputs that have a row for each word."""
        tables = {}
        for name, indexer in self.settings["inputs"].items():
            known = self._known[name]
            if indexer["type"] == "cased_word":
                rows = [known.get(word) or known.get(word.lower(), _UNKNOWN) for word in words]
                tables[name] = np.array(rows, np.int64)
                continue
            tables[name] = np.zeros((len(words), width := indexer["max_length"]), np.int64)
            for row, word in zip(tables[name], words, strict=True):
                row[: len(word)] = [known.get(character, _UNKNOWN) for character in word[:width]]
        return tables

    def run(self, outputs: list[str], inputs: dict[str, np.ndarray]) -> list[Any]:
        return self._session.run(outputs, {name: inputs[name] for name in self._needed})
