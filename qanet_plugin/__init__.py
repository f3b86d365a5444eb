"""QANet and BiDAF readers for SQuAD 2.0. Importing this package registers its components."""

from qanet_bootstrap.launcher import allennlp_is_installed, how_to_install

if not allennlp_is_installed():
    raise ModuleNotFoundError(how_to_install(), name="allennlp")

from qanet_plugin import registry  # noqa: F401
from qanet_plugin.decoding.answers import Candidate, Prediction
from qanet_plugin.errors import InputError
from qanet_plugin.predictors.api import Reader

__all__ = ["Candidate", "InputError", "Prediction", "Reader"]
