"""A bidirectional LSTM that needs no packed sequences."""

from typing import Optional

import torch
from allennlp.modules import Seq2SeqEncoder
from overrides import overrides
from torch import Tensor, nn

from qanet_plugin.modules.basics import Dropout, boolean_mask, look_up


@Seq2SeqEncoder.register("padded_bilstm")
class PaddedBiLstm(Seq2SeqEncoder):
    """Gives what AllenNLP's bidirectional `lstm` gives.

    Packed sequences are slow on a CPU. Here the backward direction
    reads each sequence reversed in place, so padding comes last in both directions.
    """

    def __init__(
        self,
        *,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        dropout: float = 0.0,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        sizes = [input_size] + [2 * hidden_size] * (num_layers - 1)
        self.forwards, self.backwards = (
            nn.ModuleList(nn.LSTM(size, hidden_size, batch_first=True) for size in sizes)
            for _ in range(2)
        )
        self.dropout = Dropout(dropout)
        self.norm = nn.LayerNorm(2 * hidden_size) if layer_norm else nn.Identity()
        self._input_size = input_size
        self._hidden_size = hidden_size

    @overrides
    def get_input_dim(self) -> int:
        return self._input_size

    @overrides
    def get_output_dim(self) -> int:
        return 2 * self._hidden_size

    @overrides
    def is_bidirectional(self) -> bool:
        return True

    @overrides(check_signature=False)
    def forward(self, inputs: Tensor, mask: Optional[Tensor] = None) -> Tensor:
        device = inputs.device.type
        # Most CPUs have no half-precision LSTM. cuDNN's would run in float16 under bfloat16 too,
        # where nothing scales the loss.
        is_scaled = inputs.is_cuda and torch.get_autocast_dtype(device) == torch.float16
        if torch.is_autocast_enabled(device) and not is_scaled:
            with torch.autocast(device, enabled=False):
                return self.forward(inputs.float(), mask)
        mask = boolean_mask(inputs, mask)
        batch, length = mask.shape
        steps = torch.arange(length, device=mask.device)
        mirrored = torch.where(mask, mask.sum(1, keepdim=True) - 1 - steps, steps)
        mirrored = mirrored + length * torch.arange(batch, device=mask.device).unsqueeze(1)

        def reverse(x: Tensor) -> Tensor:
            return look_up(x.flatten(0, 1), mirrored)

        x = inputs
        for depth, (ahead, back) in enumerate(zip(self.forwards, self.backwards, strict=True)):
            x = self.dropout(x) if depth else x
            x = torch.cat([ahead(x)[0], reverse(back(reverse(x))[0])], dim=2)
        return self.norm(x) * mask.unsqueeze(2)
