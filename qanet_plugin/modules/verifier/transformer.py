"""The answer verifier of Hu et al. (2019), "Read + Verify"."""

from typing import Optional

import torch
from allennlp.common import Lazy
from allennlp.data import Vocabulary
from allennlp.modules import TokenEmbedder
from overrides import overrides
from torch import Tensor, nn

from qanet_plugin.errors import InputError
from qanet_plugin.modules.basics import look_up
from qanet_plugin.modules.encoders.causal_transformer import CausalTransformer
from qanet_plugin.modules.reading import Reading
from qanet_plugin.modules.spans import best_span
from qanet_plugin.modules.verifier.base import Evidence, Verifier, answerability_loss
from qanet_plugin.modules.verifier.claims import NUM_MATCH_FEATURES, NUM_SEGMENTS, lay_out
from qanet_plugin.tensors import Labels

_VETO = 20.0  # Log-odds of "no answer" that any tuned threshold declines.


class TransformerVerifier(Verifier):
    """Reads the proposed answer with its context and the question, and says yes or no.

    docs/components.md describes the settings.
    """

    def __init__(
        self,
        vocab: Vocabulary,
        vector_width: int,
        *,
        transformer: Optional[Lazy[CausalTransformer]] = None,
        characters: Optional[Lazy[TokenEmbedder]] = None,
        match_features: bool = False,
        context: str = "sentences",
        extra_sentences: int = 0,
        rule: str = "combine",
        weight: float = 0.3,
        proposes_below: float = 0.9,
        loss_weight: float = 1.0,
    ) -> None:
        super().__init__()
        if rule not in ("combine", "veto") or context not in ("sentences", "window"):
            raise InputError(
                f'verifier: rule is "combine" or "veto", and context is "sentences" or "window"; '
                f'found "{rule}" and "{context}".'
            )
        if not vector_width:
            raise InputError(
                'verifier: the reader needs an embedder named "tokens" that works word by word.'
            )
        self.body = (transformer or Lazy(CausalTransformer)).construct(vector_width=vector_width)
        width = self.body.hidden_size
        self.segments = nn.Parameter(torch.randn(NUM_SEGMENTS, width) * 0.3)
        self.matches = (
            nn.Parameter(torch.randn(NUM_MATCH_FEATURES, width) * 0.3) if match_features else None
        )
        self.characters = None
        if characters:
            embedder = characters.construct(vocab=vocab)
            self.characters = nn.Sequential(embedder, nn.Linear(embedder.get_output_dim(), width))
        self.head = nn.Linear(width, 1)
        self._sentences = extra_sentences if context == "sentences" else None
        self._veto = rule == "veto"
        self._weight = weight
        self._proposes_below = proposes_below
        self._loss_weight = loss_weight

    @overrides
    def forward(self, evidence: Evidence, labels: Optional[Labels]) -> Reading:
        reading = evidence.reading
        proposed = best_span(reading.start, reading.end, evidence.max_answer_length)
        if self.training and labels:
            wrong = torch.where(labels.plausible > 0, labels.plausible, proposed)
            claims = torch.where(labels.spans > 0, labels.spans, wrong)
            rows = torch.arange(len(claims), device=claims.device)
            log_odds = self._log_odds_of_no(evidence, rows, claims)
            loss = answerability_loss(log_odds + labels.no_answer_offset, labels.spans)
            return reading._replace(loss=reading.loss + self._loss_weight * loss)

        rows = (reading.no_answer.sigmoid() <= self._proposes_below).nonzero().squeeze(1)
        if not len(rows):
            return reading
        log_odds, readers = (
            self._log_odds_of_no(evidence, rows, proposed[rows]),
            reading.no_answer[rows],
        )
        if self._veto:
            revised = readers.masked_fill(log_odds > 0, _VETO)
        else:
            revised = (1 - self._weight) * readers + self._weight * log_odds
        return reading._replace(no_answer=reading.no_answer.index_put((rows,), revised))

    def _log_odds_of_no(self, evidence: Evidence, rows: Tensor, spans: Tensor) -> Tensor:
        claims = lay_out(evidence.inputs, rows, spans, self._sentences)
        used, words = claims.words.unique(return_inverse=True)

        def indexed(name: str) -> Tensor:
            if name not in evidence.inputs.words:
                raise InputError(f'verifier: it needs an indexer "{name}" that works word by word.')
            return next(iter(evidence.inputs.words[name].values()))[used].unsqueeze(0)

        table = self.body.embedding(evidence.word_vectors(indexed("tokens")))
        if self.characters:
            table = table + self.characters(indexed("token_characters"))
        x = look_up(table.squeeze(0), words) + look_up(self.segments, claims.segments)
        if self.matches is not None:
            x = x + claims.matches @ self.matches
        mask = claims.words > 0
        last = self.body(x, mask).take_along_dim(mask.sum(1).view(-1, 1, 1) - 1, dim=1)
        return self.head(last).flatten().float()
