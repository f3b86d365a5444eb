"""QANet's encoder: a stack of blocks of convolutions, self-attention and a feed-forward layer."""

from collections.abc import Callable
from functools import partial
from typing import Optional

from allennlp.modules import Seq2SeqEncoder

from qanet_plugin.errors import InputError
from qanet_plugin.modules.encoders.stack import SublayerStack
from qanet_plugin.modules.encoders.sublayers import (
    Convolution,
    FeedForward,
    SelfAttention,
    Sublayer,
)


@Seq2SeqEncoder.register("qanet_blocks")
class QaNetBlocks(SublayerStack):
    """The encoder of Yu et al. (2018). One sublayer in `dropout_every` has `dropout`.

    With `num_heads` or `num_convolutions` at 0, a block goes without those sublayers.
    """

    def __init__(
        self,
        *,
        hidden_size: int,
        num_blocks: int = 1,
        num_convolutions: int = 4,
        kernel_size: int = 7,
        num_heads: int = 8,
        feed_forward_size: Optional[int] = None,
        dropout: float = 0.1,
        dropout_every: int = 2,
        attention_dropout: float = 0.0,
        last_survival: float = 0.9,
    ) -> None:
        if kernel_size < 1 or kernel_size % 2 == 0:
            raise InputError(f"qanet_blocks: kernel_size must be odd, not {kernel_size}.")
        if dropout_every < 1:
            raise InputError(
                f"qanet_blocks: dropout_every must be at least 1, not {dropout_every}."
            )
        attention = partial(
            SelfAttention, hidden_size, num_heads, attention_dropout=attention_dropout
        )
        block: list[Callable[[float], Sublayer]] = [
            *[partial(Convolution, hidden_size, kernel_size)] * num_convolutions,
            *[attention] * (num_heads != 0),
            partial(FeedForward, hidden_size, feed_forward_size or hidden_size),
        ]
        sublayers = [
            make(0.0 if i % dropout_every else dropout) for i, make in enumerate(block * num_blocks)
        ]
        super().__init__(sublayers, hidden_size, len(block), last_survival)
