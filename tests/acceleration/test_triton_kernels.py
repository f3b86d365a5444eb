"""On a GPU if there is one, and otherwise in Triton's interpreter."""

import copy
import os
import subprocess
import sys
from unittest import mock

import pytest
import torch

from qanet_plugin.acceleration.cuda import encoder as kernels
from qanet_plugin.modules.encoders.causal_transformer import CausalTransformer
from qanet_plugin.modules.encoders.qanet_blocks import QaNetBlocks
from qanet_plugin.modules.encoders.stack import position_signal
from tests.support import ROOT, lengths_to_mask, randomize

pytest.importorskip("triton")
from qanet_plugin.acceleration.cuda import blocks
from tests.acceleration import interpreter  # noqa: F401

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
LOW = 2**32 - 1


def qanet(width, heads, **settings):
    settings = {"num_convolutions": 1, "dropout_every": 1, "attention_dropout": 0.2} | settings
    return QaNetBlocks(hidden_size=width, num_heads=heads, **settings)


def kept(shape, seed, rate):
    """What the kernels' dropout multiplies by."""
    x = (torch.arange(torch.Size(shape).numel(), device=DEVICE) * 0x9E3779B1 + seed) & LOW
    x = ((x ^ (x >> 16)) * 0x7FEB352D) & LOW
    x = ((x ^ (x >> 15)) * 0x846CA68B) & LOW
    return ((x >> 8) >= int(rate * 2**24)).view(shape) / (1 - rate)


def plain(stack, x, mask, gates, seeds, shape):
    """The stack's own layers, with the kernels' draws."""
    batch, length, width = x.shape
    signal = position_signal(length, width, x.device)
    for n, layer in enumerate(stack.sublayers):
        x, scales = x + signal if n % stack.block_size == 0 else x, ()
        if hasattr(layer, "head_shape"):
            rate, sizes = (
                layer.attention_dropout.active_rate(),
                (batch, shape.heads, length, length),
            )
            scales = (kept(sizes, seeds[2 * n + 1], rate)[:, : layer.head_shape[0]].to(x.dtype),)
        dropout = kept((batch, length, shape.padded), seeds[2 * n], layer.dropout.active_rate())
        x = x + gates[n] * layer.branch(x, mask, *scales) * dropout[..., :width]
    return stack.norm(x) * mask.unsqueeze(2)


def errors(stack, mask, dtype):
    """The kernels' and autocast's, relative to float64: for the output and for each gradient."""
    stack, mask = randomize(stack).to(DEVICE), mask.to(DEVICE)
    x, direction = torch.randn(2, *mask.shape, stack.hidden_size, device=DEVICE)

    def results(model, inputs, compute):
        output = compute(model, inputs.requires_grad_())
        wanted = [inputs, *model.parameters()]
        return [output, *torch.autograd.grad((output * direction).sum(), wanted)]

    with mock.patch.object(blocks.Blocks, "apply", wraps=blocks.Blocks.apply) as call:
        found = results(stack, x.clone(), lambda m, x: kernels.encode(m, x, mask, dtype))
    *_, gates, seeds, plan = call.call_args.args

    def reference(model, inputs):
        with torch.autocast(DEVICE, torch.bfloat16, inputs.dtype != torch.float64):
            return plain(model, inputs, mask, gates, seeds.long(), plan.shape)

    exact = results(copy.deepcopy(stack).double(), x.double(), reference)
    return (
        torch.stack([(a - b).norm() / (b.norm() + 1e-9) for a, b in zip(own, exact, strict=True)])
        for own in (found, results(stack, x.clone(), reference))
    )


CASES = {
    "qanet": (lambda: qanet(128, 8, num_convolutions=2), [35, 7]),
    "qanet-distilled": (lambda: qanet(96, 3, feed_forward_size=384, kernel_size=5), [9, 20]),
    "heads of 24": (lambda: qanet(96, 4), [33]),
    "dropped sublayers": (lambda: qanet(48, 3, num_blocks=2, last_survival=0.2), [5, 1, 12]),
    "no dropout": (lambda: qanet(64, 2, dropout=0, attention_dropout=0, last_survival=1), [70]),
    "no convolutions": (lambda: qanet(20, 2, num_convolutions=0, feed_forward_size=50), [1]),
    "no attention": (lambda: qanet(32, 0, num_blocks=2), [11, 4]),
    "causal": (
        lambda: CausalTransformer(4, hidden_size=64, num_blocks=2, num_heads=2).blocks,
        [40, 3],
    ),
}


@pytest.mark.skipif(DEVICE == "cuda", reason="a GPU would multiply in TF32")
@pytest.mark.parametrize("name", CASES)
def test_in_float32_the_output_and_every_gradient_are_the_plain_layers(name):
    build, lengths = CASES[name]
    found, _ = errors(build(), lengths_to_mask(lengths), torch.float32)
    assert found.max() < 1e-4


@pytest.mark.parametrize("name", CASES if DEVICE == "cuda" else ["qanet-distilled"])
def test_in_bfloat16_they_are_as_near_as_autocast(name):
    build, lengths = CASES[name]
    found, autocast = errors(build(), lengths_to_mask(lengths), torch.bfloat16)
    assert found.mean() < 2 * autocast.mean()
    assert found.max() < 3 * autocast.max()


@pytest.mark.skipif(DEVICE == "cuda", reason="a GPU would multiply in TF32")
@pytest.mark.parametrize("mask", [[0, 0, 1, 1, 1, 1], [1, 1, 0, 1, 0, 1]])
def test_padding_may_be_anywhere(mask):
    found, _ = errors(qanet(32, 2), torch.tensor([mask, [1] * 6]).bool(), torch.float32)
    assert found.max() < 1e-4


def test_prediction_gives_the_same_without_what_a_backward_pass_needs():
    stack, mask = (
        randomize(qanet(32, 2, num_blocks=2)).to(DEVICE).eval(),
        lengths_to_mask([9, 0, 4]),
    )
    x, mask = torch.randn(3, 9, 32, device=DEVICE), mask.to(DEVICE)
    saving = kernels.encode(stack, x, mask, torch.bfloat16)
    with torch.no_grad():
        assert torch.equal(kernels.encode(stack, x, mask, torch.bfloat16), saving)
    torch.testing.assert_close(saving, stack(x, mask), atol=0.1, rtol=0)


def test_dropout_drops_its_share_and_ties_no_neighbours_together():
    masks = kept((300, 300), 12345, 0.1) > 0
    assert masks.float().mean().item() == pytest.approx(0.9, abs=0.005)
    for other in (masks.roll(1, 0), masks.roll(1, 1), kept((300, 300), 12346, 0.1) > 0):
        assert (masks == other).float().mean().item() == pytest.approx(0.82, abs=0.005)


@pytest.mark.parametrize("change", ["hook", "wide", "float32", "gradients in evaluation", None])
def test_the_kernels_step_aside_where_they_would_differ(change):
    stack = qanet(256 if change == "wide" else 16, 2).to(DEVICE)
    kernels.put_kernels_on(stack.train(change != "gradients in evaluation"))
    if change == "hook":
        stack.sublayers[0].pointwise.register_forward_hook(lambda *_: None)
    with (
        mock.patch.object(blocks.Blocks, "apply", wraps=blocks.Blocks.apply) as call,
        torch.autocast(DEVICE, torch.bfloat16, change != "float32"),
    ):
        assert stack(torch.randn(1, 3, stack.hidden_size, device=DEVICE)).dtype == torch.float32
    assert call.called == (change is None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("capability", "shared_memory", "width", "heads", "hidden"),
    [(80, 163, 96, 4, 96), (86, 99, 96, 3, 384), (90, 227, 128, 8, 128)],
)
def test_the_kernels_compile_and_fit(capability, shared_memory, width, heads, hidden, tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [
        sys.executable,
        "-m",
        "tests.acceleration.compiling",
        capability,
        width,
        heads,
        hidden,
    ]
    printed = subprocess.check_output([*map(str, command)], env=environment, cwd=ROOT, text=True)
    names, shared, spilled = zip(*map(str.split, printed.splitlines()), strict=True)
    assert len(names) == 12
    assert max(map(int, shared)) <= shared_memory * 1024
    assert set(spilled) == {"0"}
