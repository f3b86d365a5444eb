"""Verifiers that revise the reader's log-odds of "no answer", and what one of your own needs."""

from qanet_plugin.modules.reading import Reading
from qanet_plugin.modules.verifier.base import Evidence, Verifier, answerability_loss
from qanet_plugin.modules.verifier.pooled import PooledVerifier
from qanet_plugin.tensors import Labels

__all__ = ["Evidence", "Labels", "PooledVerifier", "Reading", "Verifier", "answerability_loss"]
