"""QANet and BiDAF readers for SQuAD 2.0. Importing this package registers its components."""

from qanet_bootstrap.launcher import allennlp_is_installed, how_to_install

if not allennlp_is_installed():
    raise ModuleNotFoundError(how_to_install(), name="allennlp")

from qanet_plugin import registry  # noqa: F401
from qanet_plugin.data.reader import SquadV2Reader
from qanet_plugin.errors import InputError
from qanet_plugin.modules.features.base import Feature, Offsets
from qanet_plugin.modules.reading import Reading
from qanet_plugin.modules.verifier.base import Evidence, Verifier, answerability_loss
from qanet_plugin.predictors.api import Reader
from qanet_plugin.tensors import Labels
from qanet_reader.decoding.predictions import Candidate, Prediction

__all__ = [
    "Candidate",
    "Evidence",
    "Feature",
    "InputError",
    "Labels",
    "Offsets",
    "Prediction",
    "Reader",
    "Reading",
    "SquadV2Reader",
    "Verifier",
    "answerability_loss",
]
