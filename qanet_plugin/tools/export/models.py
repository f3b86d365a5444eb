"""Puts a model's graphs into one file, with all that `qanet_reader` needs besides."""

import base64
import json
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor

from qanet_plugin.archives.loading import opened_archive
from qanet_plugin.archives.locating import english_words
from qanet_plugin.data import tokens
from qanet_plugin.data.reader import SquadV2Reader
from qanet_plugin.errors import InputError, import_extra
from qanet_plugin.models.pretrained_reader import PretrainedReader
from qanet_plugin.models.read_verify import ReadVerify
from qanet_plugin.models.transformer.onnx_export import to_graph
from qanet_plugin.models.window_model import WindowModel
from qanet_plugin.predictors.span_reader import SpanReaderPredictor
from qanet_plugin.storage.locations import PathOrStr
from qanet_plugin.tools.export import span_reader
from qanet_plugin.tools.packing import shipped_name
from qanet_reader.exported.model_file import ENGLISH, FORMAT, PIECES, READER, SETTINGS
from qanet_reader.files.writing import atomic_write


def export(
    archive: PathOrStr, path: Path, *, int8: bool | None = None, portable: bool = False
) -> None:
    """Without `int8`, a transformer is quantised, and a QANet or a BiDAF is not."""
    with opened_archive(archive) as contents:
        loaded, stored = SpanReaderPredictor.load(contents.folder, -1), contents.weights()
    graph = _graph(loaded.model, loaded.reader, stored, int8, portable)
    with atomic_write(path) as partial:
        partial.write_bytes(graph.SerializeToString())


def _graph(
    model: WindowModel,
    reader: SquadV2Reader,
    stored: dict[str, Tensor],
    int8: bool | None,
    portable: bool,
) -> Any:
    windower = reader.windower
    if windower.tokenizer_settings:
        raise InputError(
            "This model cannot be exported: qanet_reader knows no other tokenizer than squad_v2."
        )
    windows = {
        "window_size": windower.size,
        "window_overlap": windower.overlap,
        "max_question_length": windower.max_question_length,
    }
    if isinstance(model, ReadVerify | PretrainedReader):
        owner = model.verifier if isinstance(model, ReadVerify) else model
        graph = to_graph(owner.network, int8=int8 is not False, portable=portable)
        pieces = owner.cutter._asdict()
        metadata = {PIECES: pieces.pop("tokenizer").to_str()}
        settings: dict[str, Any] = {"pieces": pieces}
    else:
        graph, settings, metadata = span_reader.graph_of(
            model, reader, stored, int8=bool(int8), portable=portable
        )

    if isinstance(model, ReadVerify):
        name = None if portable else shipped_name(model.reader)
        settings |= {"verifier": asdict(model.settings), "windows": windows, "reader": name}
        if not name:
            weights = {key.removeprefix("reader.model."): weight for key, weight in stored.items()}
            inner = _graph(model.reader.model, model.reader.dataset_reader, weights, None, portable)
            metadata[READER] = base64.b64encode(zlib.compress(inner.SerializeToString())).decode()
    else:
        settings |= windows | {"text_version": windower.text_version, "tokenizer": tokens.rules()}
        metadata[ENGLISH] = "\n".join(sorted(english_words()))
    # A runtime that knows only format 2 can still run a QANet.
    settings |= {"format": FORMAT if "pieces" in settings else 2, "calibration": model.calibration}
    metadata[SETTINGS] = json.dumps(settings | asdict(model.decision))
    import_extra("onnx").helper.set_model_props(graph, metadata)
    return graph
