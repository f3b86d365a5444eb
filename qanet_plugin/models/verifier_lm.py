"""A language model that pre-trains the transformer verifier's blocks."""

from typing import Any

import torch
from allennlp.common import Lazy
from allennlp.data import TextFieldTensors, Vocabulary
from allennlp.models import Model
from allennlp.modules import TokenEmbedder
from allennlp.nn.util import dist_reduce_sum
from overrides import overrides
from torch import Tensor, nn

from qanet_plugin.modules.encoders.causal_transformer import CausalTransformer
from qanet_reader.text.arrays import UNKNOWN


@Model.register("verifier_lm")
class VerifierLanguageModel(Model):
    """Predicts the next word among the `output_words` most frequent; the rest are one class.

    It reports `perplexity` beside `unigram_perplexity`: that of the training words' frequencies
    over the same classes, with one added to each count.
    """

    counts: Tensor

    def __init__(
        self,
        vocab: Vocabulary,
        *,
        word_vectors: TokenEmbedder,
        transformer: Lazy[CausalTransformer],
        output_words: int = 20_000,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, **kwargs)
        self.word_vectors = word_vectors
        self.body = transformer.construct(vector_width=word_vectors.get_output_dim())
        classes = min(output_words, vocab.get_vocab_size("tokens"))
        cutoffs = sorted({max(1, classes // 20), max(1, classes // 4)})
        self.output = nn.AdaptiveLogSoftmaxWithLoss(
            self.body.hidden_size, classes, cutoffs, div_value=1.5, head_bias=True
        )
        self.register_buffer("counts", torch.ones(classes, dtype=torch.float64))
        self._totals = torch.zeros(3, dtype=torch.float64)  # Words, our loss, the unigram loss.

    @overrides(check_signature=False)
    def forward(self, text: TextFieldTensors) -> dict[str, Tensor]:
        words = text["tokens"]["tokens"]
        mask = words[:, 1:] > 0
        states = self.body(self.body.embedding(self.word_vectors(words[:, :-1])), mask)
        targets = words[:, 1:][mask]
        targets = targets.masked_fill(targets >= len(self.counts), UNKNOWN)
        log_probabilities, loss = self.output(states[mask], targets)
        if self.training:
            self.counts += targets.bincount(minlength=len(self.counts))
        else:
            unigram = (self.counts[targets] / self.counts.sum()).log()
            self._totals += torch.tensor([len(targets), -log_probabilities.sum(), -unigram.sum()])
        return {"loss": loss}

    @overrides
    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        if not reset:
            return {}
        totals = dist_reduce_sum(self._totals.to(self.counts.device))
        self._totals = torch.zeros_like(self._totals)
        perplexity, unigram = (totals[1:] / totals[0]).exp().tolist()
        return {"perplexity": perplexity, "unigram_perplexity": unigram} if totals[0] else {}
