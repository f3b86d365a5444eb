"""A word's embedding from its characters."""

import torch
from allennlp.data import Vocabulary
from allennlp.modules import Embedding, TokenEmbedder
from overrides import overrides
from torch import Tensor, nn
from torch.nn import functional

from qanet_plugin.modules.basics import Dropout


class CharCnn(TokenEmbedder):
    """Character embeddings, a convolution centred on each character, and the maximum over the word.

    A word shorter than the filter is treated like any other, and padding changes nothing.
    The maxima are all positive. With `centred`, a word's mean is taken off them.
    """

    def __init__(
        self,
        vocab: Vocabulary,
        *,
        embedding_dim: int = 64,
        num_filters: int = 200,
        kernel_size: int = 5,
        dropout: float = 0.0,
        centred: bool = False,
        vocab_namespace: str = "token_characters",
    ) -> None:
        super().__init__()
        characters = list(vocab.get_token_to_index_vocabulary(vocab_namespace))
        weight = torch.randn(len(characters), embedding_dim) * embedding_dim**-0.5
        self.embedding = Embedding(
            embedding_dim,
            weight=torch.FloatTensor(weight),
            vocab=vocab,
            vocab_namespace=vocab_namespace,
        )
        self.convolution = nn.Linear(kernel_size * embedding_dim, num_filters)
        self.dropout = Dropout(dropout)
        self.namespace = vocab_namespace
        self.kernel_size = kernel_size
        self._centred = centred

    @overrides
    def get_output_dim(self) -> int:
        return self.convolution.out_features

    @overrides(check_signature=False)
    def forward(self, token_characters: Tensor) -> Tensor:
        """(..., characters) -> (..., filters)"""
        pooled = self.maxima(token_characters.flatten(0, -2))
        if self._centred:
            pooled = pooled - pooled.mean(1, keepdim=True)
        return self.dropout(pooled).view(*token_characters.shape[:-1], pooled.size(1))

    def maxima(self, characters: Tensor) -> Tensor:
        """(words, characters) -> (words, filters)"""
        size, present = self.kernel_size, (characters > 0).unsqueeze(2)
        embedded = self.embedding(characters) * present
        padded = functional.pad(embedded, (0, 0, size // 2, (size - 1) // 2))
        windows = [padded[:, shift : shift + characters.size(1)] for shift in range(size)]
        return (self.convolution(torch.cat(windows, dim=2)) * present).amax(1).relu()
