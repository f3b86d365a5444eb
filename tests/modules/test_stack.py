import math
from collections import Counter
from unittest import mock

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from qanet_plugin import InputError
from qanet_plugin.acceleration.cpu.packed import PackedSublayer
from qanet_plugin.modules.encoders.causal_transformer import CausalTransformer
from qanet_plugin.modules.encoders.qanet_blocks import QaNetBlocks
from qanet_plugin.modules.encoders.stack import SublayerStack
from qanet_plugin.modules.encoders.sublayers import Convolution, SelfAttention, Sublayer
from tests.support import accelerated, lengths_to_mask, randomize

WIDTH = 16


def blocks(**settings):
    defaults = {"hidden_size": WIDTH, "num_heads": 2, "num_blocks": 2, "num_convolutions": 2}
    return accelerated(randomize(QaNetBlocks(**defaults | settings)))


def naive_norm(layer, x):
    centred = x - x.mean(1, keepdim=True)
    return (
        centred / (centred.square().mean(1, keepdim=True) + 1e-5).sqrt() * layer.weight + layer.bias
    )


def naive_branch(layer, x):
    if isinstance(layer, Convolution):
        mixed = torch.zeros_like(x)
        for i in range(len(x)):
            for j in range(max(0, i - 3), min(len(x), i + 4)):
                mixed[i] += layer.depthwise.weight[:, 0, 0, j - i + 3] * x[j]
        return layer.pointwise(mixed).relu()
    if isinstance(layer, SelfAttention):
        heads = zip(*(part.chunk(2, 1) for part in layer.project(x).chunk(3, 1)), strict=True)
        return layer.combine(torch.cat([(q @ k.T / 8**0.5).softmax(1) @ v for q, k, v in heads], 1))
    return layer.contract(layer.expand(x).relu())


def test_the_encoder_equals_the_papers_equations(backend):
    encoder, x = blocks().eval(), torch.randn(9, WIDTH)
    signal = torch.tensor(
        [
            [f(p / 10_000 ** (2 * i / WIDTH)) for f in (math.sin, math.cos) for i in range(8)]
            for p in range(9)
        ]
    )
    expected = x
    for index, layer in enumerate(encoder.sublayers):
        expected = expected + signal * (index % 4 == 0)
        expected = expected + naive_branch(layer, naive_norm(layer.norm, expected))
    torch.testing.assert_close(encoder(x[None])[0], naive_norm(encoder.norm, expected))


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.integers(1, 40), min_size=1, max_size=4))
def test_padding_and_batch_mates_change_nothing(backend, lengths):
    encoder, mask = blocks().eval(), lengths_to_mask(lengths)
    x = torch.randn(*mask.shape, WIDTH).masked_fill(~mask.unsqueeze(2), 50)
    together = encoder(x, mask)
    for row, length in enumerate(lengths):
        torch.testing.assert_close(together[row, :length], encoder(x[row : row + 1, :length])[0])
    assert not together[~mask].any()


@pytest.mark.parametrize("lengths", [[1], [0, 0], [17, 0, 3, 70], [513, 2]])
def test_without_gradients_whole_blocks_give_the_plain_result_and_spare_the_input(lengths):
    encoder, mask = blocks().eval(), lengths_to_mask([*lengths, 1])[:-1]
    x = torch.randn(*mask.shape, WIDTH)
    given = x.clone()
    with torch.no_grad():
        found = encoder(given, mask)
    assert torch.equal(given, x)
    assert torch.equal(found, encoder(x, mask))
    torch.testing.assert_close(found, SublayerStack.forward(encoder, x, mask), atol=1e-4, rtol=0)


@pytest.mark.parametrize("last_survival", [1, 0.3])
def test_training_drops_the_same_with_and_without_gradients(last_survival):
    encoder = blocks(dropout=0.3, attention_dropout=0.3, last_survival=last_survival)
    x, outputs = torch.randn(3, 9, WIDTH), []
    for with_gradients in (True, False):
        torch.manual_seed(1)
        with torch.set_grad_enabled(with_gradients):
            outputs.append(encoder(x))
    assert torch.equal(*outputs)


def count_runs(encoder, passes):
    runs = Counter()

    def count(layer, x, _):
        runs[getattr(layer, "sublayer", layer)] += 1
        return x

    with (
        mock.patch.object(Sublayer, "__call__", count),
        mock.patch.object(PackedSublayer, "__call__", count),
    ):
        for _ in range(passes):
            encoder(torch.zeros(1, 2, WIDTH))
    return [runs[layer] / passes for layer in encoder.sublayers]


def test_stochastic_depth_counts_across_blocks_and_skips_the_work(backend):
    expected = [1 - (layer / 8) * 0.6 for layer in range(1, 9)]
    assert count_runs(blocks(last_survival=0.4), 1500) == pytest.approx(expected, abs=0.04)


def test_evaluation_runs_every_sublayer(backend):
    assert count_runs(blocks(last_survival=0.1).eval(), 20) == [1] * 8


def test_dropout_is_on_every_other_sublayer():
    assert [layer.dropout.rate for layer in blocks(dropout=0.2).sublayers] == [0.2, 0] * 4


def test_dropout_can_be_on_every_sublayer():
    assert {layer.dropout.rate for layer in blocks(dropout=0.2, dropout_every=1).sublayers} == {0.2}
    with pytest.raises(InputError, match="dropout_every must be at least 1, not 0"):
        blocks(dropout_every=0)


def test_the_position_signal_is_not_trained():
    assert all(name.startswith(("sublayers.", "norm.")) for name in blocks().state_dict())


def test_without_heads_a_word_sees_only_its_neighbours(backend):
    encoder, x = blocks(num_heads=0).eval(), torch.randn(1, 30, WIDTH)
    before = encoder(x)
    x[0, 0] = torch.randn(WIDTH)
    assert (encoder(x) != before).any(2)[0].tolist() == [True] * 13 + [False] * 17


def test_heads_must_divide_the_hidden_size():
    with pytest.raises(
        InputError, match=r"num_heads \(8\) does not divide its hidden_size \(100\)"
    ):
        QaNetBlocks(hidden_size=100, num_heads=8)


def test_a_causal_transformer_sees_only_the_past(backend):
    body = accelerated(CausalTransformer(4, hidden_size=WIDTH, num_blocks=2)).eval()
    x, mask = torch.randn(1, 90, WIDTH), torch.ones(1, 90, dtype=torch.bool)
    whole = body(x, mask)
    torch.testing.assert_close(whole[:, :70], body(x[:, :70], mask[:, :70]))
    x[0, 0] = torch.randn(WIDTH)
    assert not torch.allclose(whole[:, -1], body(x, mask)[:, -1])
