"""Loads a Hugging Face encoder with its tokenizer."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoModelForQuestionAnswering,
    AutoModelForSequenceClassification,
    AutoTokenizer,
)
from transformers.utils import logging

from qanet_plugin.errors import InputError
from qanet_plugin.modules.extractive import Extractive
from qanet_reader.text.pieces import PieceCutter

_MOST_PIECES = 512


def load_transformer(name: str, load_weights: bool = True) -> tuple[Extractive, PieceCutter]:
    try:
        tokenizer, config = AutoTokenizer.from_pretrained(name), AutoConfig.from_pretrained(name)
        kinds = "".join(config.architectures or ())
        is_ranker = "SequenceClassification" in kinds and config.num_labels == 1
        kind = AutoModelForSequenceClassification if is_ranker else AutoModelForQuestionAnswering
        transformer = _built(kind, name, config, load_weights)
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{name}: this model cannot be loaded: {cause}") from None
    if not set(tokenizer.get_vocab()) - set(
        tokenizer.get_added_vocab()
    ):  # transformers made one up.
        files = " or ".join(sorted(tokenizer.vocab_files_names.values()))
        raise InputError(
            f"{name}: its tokenizer is missing ({files}). Save the tokenizer beside the model."
        )
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(f"{name}: its tokenizer gives no offsets.")
    names = ["input_ids", "attention_mask"]
    if getattr(config, "type_vocab_size", 0) > 1 or config.model_type == "xlnet":
        names.append("token_type_ids")
    # RoBERTa's positions start at 2. XLNet's are relative, and it states -1.
    positions = getattr(config, "max_position_embeddings", -1) - 2
    most = min(
        _MOST_PIECES, tokenizer.model_max_length, positions if positions > 0 else _MOST_PIECES
    )
    question_first = tokenizer.padding_side == "right"
    cutter = PieceCutter.of(
        tokenizer.backend_tokenizer.to_str(), most, tokenizer.cls_token_id, question_first
    )
    return Extractive(transformer.train(), names, is_ranker), cutter


def _built(kind: Any, name: str, config: Any, load_weights: bool) -> Any:
    if not load_weights:
        return kind.from_config(config).float()
    with _quietly():
        transformer, report = kind.from_pretrained(
            name, dtype=torch.float32, output_loading_info=True
        )
    if _is_reader(config) and report["missing_keys"]:
        raise ValueError(
            f"{config.architectures[0]} has no weights for {min(report['missing_keys'])}. Only a "
            "reader that scores each start and each end by itself can be used."
        )
    return transformer


def _is_reader(config: Any) -> bool:
    return any("QuestionAnswering" in kind for kind in config.architectures or ())


@contextmanager
def _quietly() -> Iterator[None]:
    """A download still shows its progress."""
    before = logging.set_tqdm_hook(lambda bar, args, named: bar(*args, **named | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(before)
