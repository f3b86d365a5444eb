"""The `pretrained_reader` model: a Hugging Face extractive reader behind our windows."""

import threading
from functools import cached_property
from typing import Any, Optional

import numpy as np
import torch
from allennlp.common import Params
from allennlp.data import Vocabulary
from allennlp.models import Model
from overrides import overrides
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from qanet_plugin.archives.settings import use_own_transformer
from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.data.reader import SquadV2Reader
from qanet_plugin.errors import InputError
from qanet_plugin.models.transformer.loading import load_transformer
from qanet_plugin.models.transformer.loss import label_loss
from qanet_plugin.models.transformer.onnx_export import quantized
from qanet_plugin.models.transformer.running import TorchTransformer, outputs_of
from qanet_plugin.models.window_model import WindowModel
from qanet_plugin.modules.reading import Reading
from qanet_plugin.modules.spans import span_loss
from qanet_plugin.tensors import Labels
from qanet_reader.decoding.piece_scores import NEVER, TransformerScores, read_windows
from qanet_reader.protocols import Transformer
from qanet_reader.text.examples import Example

_QUANTIZING = threading.Lock()
# A reader that has learnt to decline does so for these. One that has not finds it most unlikely.
_UNANSWERABLE = [
    Example(
        None, question, ("Ada Marsh opened the bakery on Mill Lane in 1987. It sells rye bread.",)
    )
    for question in ("Who won the chess match?", "When did the volcano erupt?", "Where is the zoo?")
]
_MOST_UNLIKELY = -2.0  # Log-odds.


@Model.register("pretrained_reader")
class PretrainedReader(WindowModel):
    """`model_name` is its name or its folder. With `int8` it answers under ONNX Runtime."""

    refits_calibration = True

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
        if int8 and self.precision not in (None, "fp32"):
            raise InputError(f"pretrained_reader: int8 cannot be combined with {self.precision}.")
        self.network, self.cutter = load_transformer(model_name, load_weights)
        if self.network.span_head:
            raise InputError(
                f"{model_name}: this is a ranker. It can become a verifier, not a reader."
            )
        self._name, self.int8 = model_name, int8
        self._is_as_published = False
        self._quantized: dict[bool, Transformer] = {}
        if load_weights:
            self.register_load_state_dict_pre_hook(PretrainedReader._keep_published_weights)

    @classmethod
    @overrides(check_signature=False)
    def from_params(cls, params: Params, *args: Any, **extras: Any) -> "PretrainedReader":
        use_own_transformer(params, extras.get("serialization_dir"))
        return super().from_params(params, *args, **extras)

    @overrides
    def attention(self, batch: QuestionBatch) -> Tensor:
        raise InputError("A pretrained_reader has no passage-question attention to show.")

    @overrides
    def training_loss(self, batch: QuestionBatch) -> Tensor:
        if self.int8 or batch.teacher_scores:
            raise InputError("pretrained_reader: it trains with neither int8 nor a teacher.")
        inputs = list(self.cutter.cut(batch.windows, batch.corpus.words))
        with self.autocast():
            logits = outputs_of(self.network, inputs, ["logits"])["logits"]
        return label_loss(logits, inputs, batch.windows).sum()

    @overrides
    def read(self, batch: QuestionBatch, labels: Optional[Labels]) -> Reading:
        scored = [result.scores for result in self.read_windows(batch)]
        pointers = [torch.as_tensor(np.stack([s.start, s.end], axis=1)) for s in scored]
        start, end = pad_sequence(pointers, True, NEVER).float().to(self.device).unbind(2)
        loss = start.new_zeros(())
        if labels:  # A token that gave no piece cannot be pointed at.
            reachable = torch.stack([start, end], 2).gather(1, labels.spans.clamp(0).unsqueeze(1))
            loss = span_loss(
                start, end, labels.spans.masked_fill(reachable[:, 0] < NEVER / 2, -100)
            )
        return Reading(start, end, start.new_tensor([s.no_answer for s in scored]), loss)

    def read_windows(
        self, batch: QuestionBatch, with_states: bool = False
    ) -> list[TransformerScores]:
        may_decline = (self.decision.threshold_for(example) < 1 for example in batch.examples)
        if self._is_as_published and any(may_decline) and self._never_declines:
            raise InputError(
                f"{self._name}: this reader never declines, as if it was trained on SQuAD 1.1, so "
                "its no-answer score means nothing. Set always_answer, or fine-tune it."
            )
        return self._read(self._transformer(with_states), batch)

    def _read(self, transformer: Transformer, batch: QuestionBatch) -> list[TransformerScores]:
        words = batch.corpus.words
        return read_windows(transformer, self.cutter, batch.windows, words, self.max_answer_length)

    @cached_property
    def _never_declines(self) -> bool:
        results = self._read(TorchTransformer(self.network), SquadV2Reader().batch(_UNANSWERABLE))
        return all(result.scores.no_answer < _MOST_UNLIKELY for result in results)

    def _transformer(self, with_states: bool) -> Transformer:
        if not self.int8:
            return TorchTransformer(self.network, with_states)
        if self.device.type != "cpu":
            raise InputError("pretrained_reader: int8 is for answering on a CPU. Switch it off.")
        with _QUANTIZING:  # Not in the constructor, since an archive's weights come later.
            if with_states not in self._quantized:
                self._quantized[with_states] = quantized(self.network, with_states)
        return self._quantized[with_states]

    def _keep_published_weights(self, state: dict[str, Tensor], prefix: str, *_: object) -> None:
        """A reader loaded by name has an empty checkpoint, so keep the Hugging Face weights."""
        self._is_as_published = not any(key.startswith(f"{prefix}network.") for key in state)
        if self._is_as_published:
            state.update(self.network.state_dict(prefix=f"{prefix}network."))
