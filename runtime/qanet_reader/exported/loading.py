"""Makes the pipeline of an exported model."""

import base64
import os
import zlib
from dataclasses import fields
from pathlib import Path
from typing import Any

from qanet_reader.decoding.verification import Verification, VerifierSettings
from qanet_reader.errors import InputError
from qanet_reader.exported.model_file import READER, ModelFile
from qanet_reader.exported.span_reader import OnnxReader
from qanet_reader.exported.transformer import OnnxTransformer, TransformerReader
from qanet_reader.pipeline import Decision, Pipeline
from qanet_reader.text.records import checked

SHIPPED = {
    name: Path(__file__).parent.parent / "pretrained" / f"{name}.onnx"
    for name in ("qanet-verified", "qanet-distilled")
}
_OVERRIDES = {
    "model.threshold": (float, int),
    "model.always_answer": (bool,),
    "model.min_score": (float, int),
    "model.max_answer_length": (int,),
}


def load_pipeline(path: str | os.PathLike, overrides: dict[str, Any], threads: int) -> Pipeline:
    model = ModelFile(path, path)
    settings = model.settings
    for key, value in overrides.items():
        if key not in _OVERRIDES:
            raise InputError(f'An exported model can change {list(_OVERRIDES)}, not "{key}".')
        settings[key.removeprefix("model.")] = checked(value, key, *_OVERRIDES[key])
    with model.reading_settings():
        decision = Decision(
            **{f.name: settings[f.name] for f in fields(Decision) if f.name in settings}
        )
        if "verifier" not in settings:
            return Pipeline(
                model.windower().batch, _reader(model, threads), decision, None, threads
            )
        if name := settings.get("reader"):
            inner = ModelFile(SHIPPED[name], name)
        else:
            inner = ModelFile(zlib.decompress(base64.b64decode(model.metadata.pop(READER))), path)
        verification = Verification(
            OnnxTransformer(model, threads),
            model.cutter(),
            VerifierSettings(**settings["verifier"]),
            tuple(settings["calibration"]),
        )
        inner.settings |= settings["windows"]
        return Pipeline(
            inner.windower().batch, _reader(inner, threads), decision, verification, threads
        )


def _reader(model: ModelFile, threads: int) -> OnnxReader | TransformerReader:
    return (TransformerReader if "pieces" in model.settings else OnnxReader)(model, threads)
