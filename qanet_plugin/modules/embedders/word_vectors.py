"""Frozen word vectors."""

from collections.abc import Callable
from typing import Optional

import torch
from allennlp.data import Vocabulary
from allennlp.modules import Embedding
from overrides import overrides
from torch import Tensor

from qanet_plugin.modules.basics import Dropout

# Words -> their vectors, (words, width), and which of them were found, (words,).
VectorSource = Callable[[list[str]], tuple[Tensor, Tensor]]


def _correction(incoming: Tensor, stored: Tensor) -> Tensor:
    """The C for which `incoming + incoming @ C` is closest to `stored`, where not zero."""
    incoming = incoming * stored.any(1, keepdim=True)
    return (incoming.T @ incoming).pinverse(1e-6) @ (incoming.T @ (stored - incoming))


def _unpack(module: Embedding, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """`squad-pack` stores the vectors as the product of small whole numbers and a basis."""
    if f"{prefix}codes" in state:
        state[f"{prefix}weight"] = state.pop(f"{prefix}codes").float() @ state.pop(f"{prefix}basis")


class WordVectors(Embedding):
    """A word that has no vector is zero, like a word outside the vocabulary."""

    def __init__(
        self,
        vocab: Vocabulary,
        width: int,
        namespace: str,
        source: Optional[VectorSource],
        dropout: float = 0.0,
    ) -> None:
        words = list(vocab.get_token_to_index_vocabulary(namespace))
        weight = source(words)[0] if source else torch.zeros(len(words), width)
        super().__init__(
            width,
            weight=torch.FloatTensor(weight),
            trainable=False,
            vocab=vocab,
            vocab_namespace=namespace,
        )
        self.dropout = Dropout(dropout)
        self.register_load_state_dict_pre_hook(_unpack)

    @overrides
    def forward(self, tokens: Tensor) -> Tensor:
        return self.dropout(super().forward(tokens))

    def add_words(self, known: dict[str, int], source: Optional[VectorSource]) -> None:
        """New words get their vector from the source, or else what they had before.

        The source need not be the one that the model was trained with: it is mapped onto that.
        """
        if not (words := list(known)[len(self.weight) :]):
            return
        rows = [known.get(word.lower(), 0) for word in words]
        extra = self.weight[[row if row < len(self.weight) else 0 for row in rows]]
        if source:
            vectors, has_vector = source(list(known))
            old, new = has_vector.split([len(self.weight), len(words)])
            incoming, stored = vectors[: len(self.weight)][old], self.weight.cpu()[old]
            added = vectors[len(self.weight) :][new]
            extra[new] = (added + added @ _correction(incoming, stored)).to(extra)
        self.weight = torch.nn.Parameter(torch.cat([self.weight, extra]), requires_grad=False)
        self.num_embeddings = len(self.weight)
