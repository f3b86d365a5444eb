"""Answers a question from a passage or from documents, or says that they hold no answer."""

import os

from qanet_reader.decoding.predictions import Candidate, Prediction
from qanet_reader.documents.folder import Folder
from qanet_reader.errors import InputError
from qanet_reader.reader import Reader

# ONNX Runtime reports to its maker unless this is set before it starts. We import it only on use.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"
__all__ = ["Candidate", "Folder", "InputError", "Prediction", "Reader"]
