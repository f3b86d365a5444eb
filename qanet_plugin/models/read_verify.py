"""The `read_verify` model: a frozen reader, and a transformer that reads its best sentences."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Optional

import numpy as np
import torch
from allennlp.common import Lazy
from allennlp.data import Vocabulary
from allennlp.models import Model
from overrides import overrides
from torch import Tensor
from torch.nn import functional

from qanet_plugin.archives.loading import load_model
from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.errors import InputError, plugin_errors
from qanet_plugin.models.member import Member, ModelOfMembers
from qanet_plugin.models.pretrained_reader import PretrainedReader
from qanet_plugin.models.torch_reader import TorchReader
from qanet_plugin.models.transformer.loss import distillation_loss, label_loss
from qanet_plugin.models.transformer.running import TorchTransformer, outputs_of
from qanet_plugin.models.transformer.verifier import ExcerptVerifier
from qanet_plugin.models.window_model import Cut
from qanet_plugin.tensors import send
from qanet_reader.decoding.excerpts import as_window, excerpt_tokens
from qanet_reader.decoding.predictions import Prediction
from qanet_reader.decoding.verification import Verification, VerifierSettings
from qanet_reader.pipeline import Pipeline
from qanet_reader.protocols import WindowReader, WindowScores
from qanet_reader.text.pieces import Pieces
from qanet_reader.text.windows import UNLABELLED

_DECISION = {"reader": 0.25, "verifier": 0.75}
_RANKING = {"reader": -0.1, "verifier": -0.5, "relevance": 0.1, "words": 0.5}
_TEMPERATURE = 2.0
_TRUSTED = math.log(0.01)  # The teacher counts only where it finds the label this likely.
_RANKED_ONE_IN = 6  # Of the excerpts, for keeping the relevance. Each costs another forward pass.


@Model.register("read_verify")
class ReadVerify(ModelOfMembers):
    """`decision` weighs both networks' scores into an excerpt's log-odds of no answer, and
    `ranking` into those that the question is about it. Only the verifier learns: from the labels,
    from a `teacher` on the ids with `taught_prefix`, and from its own first relevance.
    """

    refits_calibration = True

    def __init__(
        self,
        vocab: Vocabulary,
        *,
        reader: Lazy[Member],
        verifier: ExcerptVerifier,
        excerpt_tokens: int = 72,
        reader_share: float = 0.25,
        decision: Optional[dict[str, float]] = None,
        ranking: Optional[dict[str, float]] = None,
        teacher: Optional[str] = None,
        taught_prefix: str = "",
        excerpt_noise: float = 1.0,
        relevance_weight: float = 1.0,
        **kwargs: Any,
    ) -> None:
        member = reader.construct(serialization_dir=kwargs["serialization_dir"], name="reader")
        kwargs.setdefault("max_answer_length", member.model.max_answer_length)
        super().__init__(vocab, **kwargs)
        self.reader, self.verifier = member, verifier
        with plugin_errors():
            self.settings = VerifierSettings(
                excerpt_tokens, reader_share, decision or _DECISION, ranking or _RANKING
            )
        if taught_prefix and not teacher:
            raise InputError("read_verify: taught_prefix needs a teacher.")
        self._teacher_name, self._taught_prefix = teacher, taught_prefix
        self._excerpt_noise = excerpt_noise
        self._relevance_weight = relevance_weight if verifier.network.span_head else 0.0
        self._reference_network: list[Any] = []  # In a list, so that it is not among the weights.
        if verifier.is_pretrained:  # Otherwise an archive is being loaded.
            self.keep_relevance()

    def keep_relevance(self) -> None:
        """Training will keep the relevance as the verifier gives it now."""
        if self._relevance_weight:
            self._reference_network = [
                copy.deepcopy(self.verifier.network).requires_grad_(False).eval()
            ]

    @overrides
    def pipeline(self, cut: Cut, reader: Optional[WindowReader] = None) -> Pipeline:
        transformer = TorchTransformer(self.verifier.network, autocast=self.autocast)
        verification = Verification(
            transformer, self.verifier.cutter, self.settings, self.calibration
        )
        return Pipeline(
            lambda examples: self.reader.indexed(cut(examples)),
            TorchReader(self.reader.model),
            self.decision,
            verification,
        )

    @overrides
    def training_loss(self, batch: QuestionBatch) -> Tensor:
        if batch.teacher_scores:
            raise InputError("read_verify: it takes model.teacher, and no data_loader.teacher.")
        excerpts = self._excerpts(self.reader.indexed(batch))
        inputs = list(self.verifier.cutter.cut(excerpts.windows, excerpts.corpus.words))
        with self.autocast():
            outputs = outputs_of(self.verifier.network, inputs, ["logits", "relevance"])
            relevance_loss = self._relevance_loss(inputs, outputs)
        losses = label_loss(outputs["logits"], inputs, excerpts.windows)
        if trusted := self._trusted_teacher_scores(excerpts):
            teachers = [trusted.get(pieces.row) for pieces in inputs]
            divergences = distillation_loss(outputs["logits"], inputs, teachers, _TEMPERATURE)
            is_taught = send(np.array([scores is not None for scores in teachers]), self.device)
            losses = torch.where(is_taught, (losses + divergences) / 2, losses)
        return (losses.sum() + relevance_loss) / 2

    @overrides
    def evaluation_loss(
        self, batch: QuestionBatch, predictions: list[Prediction], reader_loss: Tensor
    ) -> Tensor:
        """The cross-entropy of the decision. The training loss would take a second reading."""
        predicted = torch.tensor([prediction.no_answer_probability for prediction in predictions])
        target = torch.tensor([float(not example.answers) for example in batch.examples])
        return functional.binary_cross_entropy(predicted, target).to(self.device)

    def _excerpts(self, batch: QuestionBatch) -> QuestionBatch:
        """The reader has seen most training questions, so noise makes its choice fallible again."""

        def gumbel(count: int) -> np.ndarray:
            return -self._excerpt_noise * torch.empty(count).exponential_().log().numpy()

        budget, longest = self.settings.excerpt_tokens, self.max_answer_length
        windows = [
            as_window(scores.window, excerpt_tokens(scores, budget, longest, gumbel))
            for scores in TorchReader(self.reader.model).score(batch)
        ]
        return replace(batch, windows=windows, given_inputs=None, given_labels=None)

    def _trusted_teacher_scores(self, excerpts: QuestionBatch) -> dict[int, WindowScores]:
        """A teacher that was trained on SQuAD is often wrong about other text."""
        ids = (str(window.example.id) for window in excerpts.windows)
        rows = [row for row, name in enumerate(ids) if name.startswith(self._taught_prefix)]
        if not (self._teacher_name and rows):
            return {}
        results = self._teacher[0].read_windows(excerpts.select(rows))
        return {
            row: scores
            for row, (scores, *_) in zip(rows, results, strict=True)
            if (label := scores.window.label) != UNLABELLED
            and scores.start[label[0]] + scores.end[label[1]] > _TRUSTED
        }

    @cached_property
    def _teacher(self) -> list[PretrainedReader]:
        """In a list, so that it is not among the weights."""
        teacher = load_model(self._teacher_name or "").model
        if not isinstance(teacher, PretrainedReader):
            raise InputError(f"{self._teacher_name}: the teacher must be a Hugging Face reader.")
        teacher.int8 = self.device.type == "cpu"
        return [teacher.to(self.device).eval()]

    def _relevance_loss(self, inputs: Sequence[Pieces], outputs: dict[str, Tensor]) -> Tensor | int:
        if not self._reference_network:
            return 0
        rows = torch.randperm(len(inputs))[::_RANKED_ONE_IN]
        with torch.no_grad():
            reference = self._reference_network[0].to(self.device)
            target = outputs_of(reference, [inputs[row] for row in rows], ["relevance"])[
                "relevance"
            ]
        predicted = outputs["relevance"][send(rows, self.device)]
        loss = functional.huber_loss(predicted.float(), target.float(), reduction="sum")
        return self._relevance_weight * loss
