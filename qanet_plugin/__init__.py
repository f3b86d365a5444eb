"""QANet and BiDAF readers for SQuAD 2.0. Importing this package registers its components."""

from qanet_bootstrap.launcher import allennlp_is_installed, how_to_install

if not allennlp_is_installed():
    raise ModuleNotFoundError(how_to_install(), name="allennlp")

from qanet_plugin import registry  # noqa: F401
