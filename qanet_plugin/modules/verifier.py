"""Another place to import what a verifier needs from. `qanet_plugin` exports the same."""

from qanet_plugin.data.tensors import Labels
from qanet_plugin.modules.reading import Reading
from qanet_plugin.modules.verifiers.base import Evidence, Verifier, answerability_loss
from qanet_plugin.modules.verifiers.pooled import PooledVerifier

__all__ = ["Evidence", "Labels", "PooledVerifier", "Reading", "Verifier", "answerability_loss"]
