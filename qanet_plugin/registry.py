"""Imports every module that registers something with AllenNLP."""

# ruff: noqa: F401
from qanet_plugin.data import indexers, loader, reader, word_vectors
from qanet_plugin.metrics import squad_v2
from qanet_plugin.models import span_reader
from qanet_plugin.modules import attention, char_cnn, lstm, qanet_blocks, verifier
from qanet_plugin.training import (
    checkpointer,
    evaluator,
    moving_average,
    optimizers,
    schedule,
    trainer,
)
