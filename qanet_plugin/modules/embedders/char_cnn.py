"""A word's embedding from its characters."""

import torch
from allennlp.data import Vocabulary
from allennlp.modules import Embedding, TokenEmbedder
from overrides import overrides
from torch import Tensor
from torch.nn import functional

from qanet_plugin.modules.basics import Dropout, Linear
from qanet_plugin.modules.kernels import guards

_MAXIMUM = 2  # A mode of `torch.embedding_bag`.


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
        self.convolution = Linear(kernel_size * embedding_dim, num_filters)
        self.dropout = Dropout(dropout)
        self.namespace = vocab_namespace
        self._kernel_size = kernel_size
        self._centred = centred

    @overrides
    def get_output_dim(self) -> int:
        return self.convolution.out_features

    @overrides(check_signature=False)
    def forward(self, token_characters: Tensor) -> Tensor:
        """(..., characters) -> (..., filters)"""
        size, characters = self._kernel_size, token_characters.flatten(0, -2)
        present = characters > 0
        padded = functional.pad(characters, (size // 2, (size - 1) // 2))
        shifts = [padded[:, shift : shift + characters.size(1)] for shift in range(size)]
        windows = torch.stack(shifts, dim=2)  # (words, characters, size)
        rows = torch.arange(self.embedding.weight.size(0), device=characters.device)
        table = functional.pad(self.embedding(rows)[1:], (0, 0, 1, 0))  # Padding is always zero.
        if guards.can_run(table) and guards.is_stock(self.convolution, Linear):
            # Leaving out the padding halves the work, but would make a GPU wait for the count.
            pooled = _maxima(self._features(table, windows[present]), present.sum(1))
        else:
            pooled = (self._features(table, windows) * present.unsqueeze(2)).amax(1)
        pooled = pooled.relu()
        if self._centred:
            pooled = pooled - pooled.mean(1, keepdim=True)
        return self.dropout(pooled).view(*token_characters.shape[:-1], pooled.size(1))

    def _features(self, table: Tensor, windows: Tensor) -> Tensor:
        embedded = table.index_select(0, windows.flatten())
        return self.convolution(embedded.view(*windows.shape[:-1], self.convolution.in_features))


def _maxima(features: Tensor, lengths: Tensor) -> Tensor:
    """The maximum over each run of rows, and zero for an empty run."""
    rows, firsts = torch.arange(len(features)), lengths.cumsum(0) - lengths
    values, _, _, best = torch.embedding_bag(features.detach(), rows, firsts, mode=_MAXIMUM)
    if not (features.requires_grad and len(features)):
        return values
    # The bag's own backward pass has no second derivative.
    filled = (lengths > 0).unsqueeze(1)
    return features.gather(0, best * filled) * filled
