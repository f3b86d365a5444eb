"""Answers a question from a passage or from documents, or says that they hold no answer."""

from qanet_reader.decoding.predictions import Candidate, Prediction
from qanet_reader.documents.folder import Folder
from qanet_reader.errors import InputError
from qanet_reader.reader import Reader

__all__ = ["Candidate", "Folder", "InputError", "Prediction", "Reader"]
