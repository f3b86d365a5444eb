"""Each CPU shortcut beside the plain module that it stands in for, at the full configs' sizes."""

import copy
import statistics
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import torch
from allennlp.data import Vocabulary
from torch import Tensor, nn

from benchmarks.measure import seconds
from qanet_plugin.acceleration.choosing import accelerate
from qanet_plugin.acceleration.cpu import operators
from qanet_plugin.acceleration.cpu.layers import KernelLinear
from qanet_plugin.acceleration.machine import keep_freed_memory
from qanet_plugin.modules.basics import Dropout
from qanet_plugin.modules.embedders.char_cnn import CharCnn
from qanet_plugin.modules.encoders.qanet_blocks import QaNetBlocks

Context = Callable[[], AbstractContextManager[object]]
_ROUNDS = 7


def _fast(module: nn.Module) -> nn.Module:
    module = copy.deepcopy(module)
    KernelLinear(module).put_on() if type(module) is nn.Linear else accelerate(
        module, torch.device("cpu")
    )
    return module


def _run(module: nn.Module, inputs: tuple[Tensor, ...], training: bool, context: Context) -> None:
    with torch.set_grad_enabled(training), context():
        output = module.train(training)(*inputs)
    if training:
        output.backward(torch.ones_like(output))


def _ratios(
    module: nn.Module, *inputs: Tensor, plain: Context = nullcontext, fast: Context = nullcontext
) -> Iterator[str]:
    for training in (True, False):
        sides = [
            partial(_run, own, inputs, training, context)
            for own, context in ((module, plain), (_fast(module), fast))
        ]
        ratios = [seconds(sides[0]) / seconds(sides[1]) for _ in range(1 + _ROUNDS)][1:]
        yield f"{statistics.median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})"


def main() -> None:
    keep_freed_memory()
    torch.manual_seed(0)
    mask = torch.arange(140) < torch.linspace(134, 140, 32).unsqueeze(1)  # A batch is sorted.
    states = torch.randn(32, 140, 128, requires_grad=True)
    words = torch.randint(2, 28, (1600, 16)) * (torch.arange(16) < torch.randint(2, 12, (1600, 1)))
    letters = Vocabulary(tokens_to_add={"token_characters": list("abcdefghijklmnopqrstuvwxyz")})
    blocks = QaNetBlocks(
        hidden_size=128,
        num_blocks=7,
        num_convolutions=2,
        dropout_every=1,
        attention_dropout=0.1,
        last_survival=1,
    )
    rows = {
        "QANet's blocks": _ratios(blocks, states, mask),
        "Linear layer": _ratios(nn.Linear(500, 1000), torch.randn(1600, 500, requires_grad=True)),
        "Character CNN": _ratios(CharCnn(letters), words),
        "Dropout": _ratios(Dropout(0.1), states),
    }
    if operators.has_bfloat16():
        autocast = partial(torch.autocast, "cpu", torch.bfloat16)
        rows["QANet's blocks, both in bf16"] = _ratios(
            blocks, states, mask, plain=autocast, fast=operators.bfloat16_products
        )
    print("| Times as fast as plain PyTorch | Training | Prediction |\n|---|---|---|")
    for name, ratios in rows.items():
        print(f"| {name} | {' | '.join(ratios)} |", flush=True)


if __name__ == "__main__":
    main()
