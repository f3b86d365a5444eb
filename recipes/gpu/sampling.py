"""A T5 decoder that writes many texts about each passage.

Transformers' `generate` would copy a passage's keys and values for each of them.
"""

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_TEMPERATURE = 0.9
_FLOOR = 0.02  # A token is drawn only if it is at least this likely, beside the likeliest.


def _norm(layer: Any, x: Tensor) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], layer.weight.to(x.dtype), layer.variance_epsilon)


def _attend_to_cache(query: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    """The fused kernels work on tiles of queries, and a step has one."""
    weights = ((query.float() * keys).sum(3) + bias[:, :, 0]).softmax(2)
    return (weights.unsqueeze(3) * values).sum(2, keepdim=True).to(query.dtype)


def _draw(logits: Tensor) -> Tensor:
    logits = logits.float() / _TEMPERATURE
    noise = -(-torch.rand_like(logits).clamp(min=1e-20).log()).log()
    is_likely = logits > logits.amax(-1, keepdim=True) + math.log(_FLOOR)
    return torch.where(is_likely, logits + noise, -torch.inf).argmax(-1)


@cache
def _fused(function: Any, device: torch.device) -> Any:
    return torch.compile(function) if device.type == "cuda" else function


class Decoder:
    """Tokens are (passages, texts, steps), and no text is longer than `length`."""

    def __init__(self, model: Any, passages: Tensor, length: int) -> None:
        self._model, self._length = model, length
        self._heads = (model.config.num_heads, model.config.d_kv)
        self._layers = [block.layer for block in model.decoder.block]
        is_token = passages != model.config.pad_token_id
        states = model.encoder(passages, attention_mask=is_token.long()).last_hidden_state
        self._mask = is_token[:, None, None]
        crossing = [layers[1].EncDecAttention for layers in self._layers]
        self._memory = [(self._split(a.k(states)), self._split(a.v(states))) for a in crossing]
        bias = self._layers[0][0].SelfAttention.compute_bias(length, length)
        later = torch.ones_like(bias, dtype=torch.bool).triu(1)
        self._bias = bias.masked_fill(later, -torch.inf).contiguous()

    def _split(self, x: Tensor) -> Tensor:
        return x.unflatten(2, self._heads).transpose(1, 2)

    def logits(self, tokens: Tensor, cache: Tensor | None = None, step: int = 0) -> Tensor:
        """For whole texts, or with a cache for the one token of this step."""
        attend, (count, texts, steps) = functional.scaled_dot_product_attention, tokens.shape
        x = self._model.decoder.embed_tokens(tokens.flatten(0, 1))
        bias = self._bias[:, :, step : step + steps].contiguous()
        for depth, (own, crossing, dense) in enumerate(self._layers):
            layer, normed = own.SelfAttention, _norm(own.layer_norm, x)
            query, keys, values = (self._split(f(normed)) for f in (layer.q, layer.k, layer.v))
            if cache is None:
                heads = attend(query, keys, values, bias, scale=1)
            else:
                cache[depth, 0, :, :, step : step + 1] = keys
                cache[depth, 1, :, :, step : step + 1] = values
                heads = _fused(_attend_to_cache, x.device)(query, *cache[depth], bias.clone())
            x = x + layer.o(heads.transpose(1, 2).flatten(2))

            layer, normed = crossing.EncDecAttention, _norm(crossing.layer_norm, x)
            query = self._split(layer.q(normed).view(count, texts * steps, -1))
            heads = attend(query, *self._memory[depth], self._mask, scale=1)
            x = x + layer.o(heads.transpose(1, 2).flatten(2)).view_as(x)

            layer, normed = dense.DenseReluDense, _norm(dense.layer_norm, x)
            gate = functional.gelu(layer.wi_0(normed), approximate="tanh")
            x = x + layer.wo(gate * layer.wi_1(normed))
        x = _norm(self._model.decoder.final_layer_norm, x)
        return self._model.lm_head(x).unflatten(0, (count, texts))

    def sample(self, first: Tensor) -> Tensor:
        """Texts that go on from these tokens, (passages, texts), to the full length."""
        (heads, size), tokens = self._heads, [first.unsqueeze(2)]
        shape = (len(self._layers), 2, first.numel(), heads, self._length, size)
        cache = self._memory[0][0].new_zeros(shape)
        for step in range(self._length):
            tokens.append(_fused(_draw, first.device)(self.logits(tokens[-1], cache, step)))
        return torch.cat(tokens[1:], dim=2)
