"""The `pretrained_reader` model: a Hugging Face extractive reader behind our windows."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Optional

import numpy as np
import torch
from allennlp.common import Params
from allennlp.data import Vocabulary
from allennlp.models import Model
from overrides import overrides
from torch import Tensor
from torch.nn import functional
from transformers import AutoConfig, AutoModelForQuestionAnswering, AutoTokenizer
from transformers.utils import logging

from qanet_plugin import archives
from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.data.pieces import Pieces, pieces_of
from qanet_plugin.data.tensors import Labels
from qanet_plugin.errors import InputError
from qanet_plugin.models.quantized import Quantized
from qanet_plugin.models.window_model import WindowModel
from qanet_plugin.modules.extractive import Extractive
from qanet_plugin.modules.reading import Reading
from qanet_plugin.modules.spans import sentinel_log_odds, span_loss

_NEVER = -1e4
_PIECES_PER_PASS = 768  # Outside training, so that a pass stays in the processor's cache.
_QUANTIZING = threading.Lock()


class TokenStates(NamedTuple):
    """Two layers' states at each token's first piece: (tokens, 2, width)."""

    passage: np.ndarray
    question: np.ndarray


@Model.register("pretrained_reader")
class PretrainedReader(WindowModel):
    """docs/components.md describes the settings."""

    def __init__(
        self,
        vocab: Vocabulary,
        *,
        model_name: str,
        int8: bool = False,
        load_weights: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, **kwargs)
        if int8 and self.precision != "fp32":
            raise InputError(f"pretrained_reader: int8 cannot be combined with {self.precision}.")
        try:
            self._tokenizer = AutoTokenizer.from_pretrained(model_name)
            if load_weights:
                with _no_loading_bar():
                    transformer = AutoModelForQuestionAnswering.from_pretrained(
                        model_name, dtype=torch.float32
                    )
            else:
                config = AutoConfig.from_pretrained(model_name)
                transformer = AutoModelForQuestionAnswering.from_config(config).float()
        except (OSError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{model_name}: this reader cannot be loaded: {cause}") from None
        if not hasattr(self._tokenizer, "backend_tokenizer"):
            raise InputError(f"{model_name}: its tokenizer gives no offsets.")
        self._tokenizer.backend_tokenizer.no_truncation()
        self._tokenizer.backend_tokenizer.no_padding()
        names = ["input_ids", "attention_mask"]
        if getattr(transformer.config, "type_vocab_size", 0) > 1:
            names.append("token_type_ids")
        self.network = Extractive(transformer.train(), names)
        # RoBERTa's positions start at 2.
        self._positions = getattr(transformer.config, "max_position_embeddings", 514) - 2
        self._int8 = int8
        self._quantized: Optional[Quantized] = None
        if load_weights:
            self.register_load_state_dict_pre_hook(_keep_own_weights)

    @classmethod
    @overrides(check_signature=False)
    def from_params(cls, params: Params, *args: Any, **extras: Any) -> "PretrainedReader":
        params["type"] = "pretrained_reader"  # AllenNLP has taken it off.
        archives.use_own_files(params, extras.get("serialization_dir"))
        del params["type"]
        return super().from_params(params, *args, **extras)

    @overrides
    def attention(self, batch: QuestionBatch) -> Tensor:
        raise InputError("A pretrained_reader has no passage-question attention to show.")

    @overrides
    def read(self, batch: QuestionBatch, labels: Optional[Labels]) -> Reading:
        return self.read_with_states(batch, labels, wanted=False)[0]

    def read_with_states(
        self, batch: QuestionBatch, labels: Optional[Labels] = None, wanted: bool = True
    ) -> tuple[Reading, dict[int, TokenStates]]:
        """A token's logit is that of its best piece. The states are by the window's row."""
        length = 1 + max(len(window.passage.ids) for window in batch.windows)
        logits: list[list[Tensor]] = [[] for _ in batch.windows]
        states: dict[int, TokenStates] = {}
        for pieces, (scores, *layers) in self._outputs(batch):
            # Slot 0 takes the pieces that are not the passage's, and is then the sentinel's.
            slots = torch.as_tensor(pieces.tokens.clip(0), device=self.device)
            own = scores.new_full((length, 2), _NEVER).scatter_reduce(0, slots, scores, "amax")
            logits[pieces.row].append(torch.cat([scores[None, pieces.null], own[1:]]))
            if wanted and layers and len(logits[pieces.row]) == 1:
                window, both = batch.windows[pieces.row], torch.stack(layers, 1).float().cpu()
                states[pieces.row] = TokenStates(
                    both.numpy()[_first_pieces(pieces.tokens, len(window.passage.ids))],
                    both.numpy()[_first_pieces(pieces.question_tokens, len(window.question.ids))],
                )
        states = {row: own for row, own in states.items() if len(logits[row]) == 1}
        start, end = torch.stack([*map(_joined, logits)]).float().log_softmax(1).unbind(2)
        no_answer = sentinel_log_odds(start.detach(), end.detach(), self.max_answer_length)
        loss = start.new_zeros(())
        if labels:
            # A token that gave no piece cannot be pointed at.
            reachable = torch.stack([start, end], 2).gather(1, labels.spans.clamp(0).unsqueeze(1))
            spans = labels.spans.masked_fill(reachable.squeeze(1) < _NEVER / 2, -100)
            offset = functional.pad(labels.no_answer_offset.unsqueeze(1), (0, length - 1))
            loss = span_loss((start + offset).log_softmax(1), (end + offset).log_softmax(1), spans)
        return Reading(start, end, no_answer, loss), states

    def _outputs(self, batch: QuestionBatch) -> Iterator[tuple[Pieces, list[Tensor]]]:
        run = self._int8_network() if self._int8 else self.network
        waiting = pieces_of(batch, self._tokenizer, self._positions)
        waiting.sort(key=lambda pieces: -len(pieces.tokens))
        while waiting:
            longest = len(waiting[0].tokens)
            size = max(1, _PIECES_PER_PASS // longest)
            if self.training or self.device.type != "cpu":
                size = len(waiting)
            elif self._int8:  # Its scales are the whole pass's, so batch mates would matter.
                size = 1
            group, waiting = waiting[:size], waiting[size:]
            inputs = []
            for name in self.network.input_names:
                filler = (name == "input_ids") * (self._tokenizer.pad_token_id or 0)
                rows = [p.inputs[name] + [filler] * (longest - len(p.tokens)) for p in group]
                inputs.append(torch.tensor(rows, device=self.device))
            outputs = run(*inputs)
            for at, pieces in enumerate(group):
                yield pieces, [output[at, : len(pieces.tokens)] for output in outputs]

    def _int8_network(self) -> Quantized:
        if self.training or self.device.type != "cpu":
            raise InputError("pretrained_reader: int8 is for answering on a CPU. Switch it off.")
        with _QUANTIZING:  # Not in the constructor, since an archive's weights come later.
            self._quantized = self._quantized or Quantized(self.network)
        return self._quantized


@contextmanager
def _no_loading_bar() -> Iterator[None]:
    """A download still shows its progress."""
    before = logging.set_tqdm_hook(lambda bar, args, named: bar(*args, **named | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(before)


def _keep_own_weights(
    model: PretrainedReader, state: dict[str, Tensor], prefix: str, *_: object
) -> None:
    """What stands for a reader that is given by its name holds no weights."""
    if not any(key.startswith(f"{prefix}network.") for key in state):
        state.update(model.network.state_dict(prefix=f"{prefix}network."))


def _joined(parts: list[Tensor]) -> Tensor:
    """A window is as answerable as the best of its parts."""
    if len(parts) == 1:
        return parts[0]
    stacked = torch.stack(parts)
    return torch.cat([stacked[:, :1].amin(0), stacked[:, 1:].amax(0)])


def _first_pieces(tokens: np.ndarray, count: int) -> np.ndarray:
    last = np.maximum.accumulate(tokens[:, 1])
    return last.searchsorted(np.arange(1, count + 1)).clip(max=len(tokens) - 1)
