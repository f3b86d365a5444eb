"""The body of the transformer verifier, which a language model can pre-train."""

from typing import Optional

from allennlp.common import FromParams
from overrides import overrides
from torch import Tensor, nn

from qanet_plugin.modules.basics import Dropout
from qanet_plugin.modules.encoders.stack import SublayerStack
from qanet_plugin.modules.encoders.sublayers import FeedForward, SelfAttention, Sublayer


class CausalTransformer(nn.Module, FromParams):
    """Word vectors projected to the hidden size, plus positions, through masked self-attention."""

    def __init__(
        self,
        vector_width: int,
        *,
        hidden_size: int = 128,
        num_blocks: int = 12,
        num_heads: int = 4,
        feed_forward_size: Optional[int] = None,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        self.hidden_size = hidden_size
        self.embedding = nn.Sequential(
            nn.Linear(vector_width, hidden_size, bias=False), nn.LayerNorm(hidden_size)
        )
        self.dropout = Dropout(dropout)
        sublayers: list[Sublayer] = []
        for _ in range(num_blocks):
            sublayers.append(SelfAttention(hidden_size, num_heads, dropout, causal=True))
            sublayers.append(
                FeedForward(hidden_size, feed_forward_size or 4 * hidden_size, dropout)
            )
        self.blocks = SublayerStack(sublayers, hidden_size, len(sublayers), last_survival=1.0)

    @overrides(check_signature=False)
    def forward(self, embedded: Tensor, mask: Tensor) -> Tensor:
        """`embedded` comes from `self.embedding`, so that callers can add to it."""
        return self.blocks(self.dropout(embedded), mask)
