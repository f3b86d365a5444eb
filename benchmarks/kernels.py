"""Each CPU shortcut beside the plain module that it stands in for.

Both get the inputs that the module has in a full config, on six batches from across dev's lengths.
"""

import logging
import statistics
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.jobs import build_trainer, typical_batches
from benchmarks.measure import run_job, seconds
from qanet_plugin.acceleration.choosing import Settings, accelerate
from qanet_plugin.acceleration.cpu import operators

Context = Callable[[], AbstractContextManager[object]]
_ROUNDS = 3
# Each is a config, and a module of its network.
_PARTS = {
    "QANet's blocks": ("qanet", "model_encoder"),
    "The same, both in bf16": ("qanet", "model_encoder"),
    "LSTM": ("bidaf_char", "model_encoder"),
    "Linear layer": ("qanet", "projection"),
    "Character CNN": ("qanet", "words.embedder.token_embedder_token_characters"),
}


def _with_inputs(config: str, name: str) -> tuple[nn.Module, nn.Module, list[list[Tensor]]]:
    """The model, its part, and what that is first given in each batch."""
    with tempfile.TemporaryDirectory() as folder:
        overrides = {"trainer.cuda_device": -1}
        trainer, _ = build_trainer(config, "$SQUAD_DIR/dev-v2.0.json", overrides, folder)
    part, inputs = trainer.model.network.get_submodule(name), []
    for batch in typical_batches(trainer.data_loader):
        calls: list[Any] = []
        with (
            part.register_forward_pre_hook(lambda _, own, into=calls: into.append(own)),
            torch.no_grad(),
        ):
            trainer.model(**batch)
        inputs.append([x.clone().requires_grad_(x.is_floating_point()) for x in calls[0]])
    return trainer.model, part, inputs


def compare(config: str, name: str, in_bfloat16: bool = False) -> dict[str, list[float]]:
    """The plain module's time over the shortcut's, in each round."""
    logging.disable(logging.WARNING)
    model, part, inputs = _with_inputs(config, name)
    contexts: dict[str, Context] = {"none": nullcontext, "auto": nullcontext}
    if in_bfloat16:
        autocast = partial(torch.autocast, "cpu", torch.bfloat16)
        contexts = {"none": autocast, "auto": operators.bfloat16_products}

    def run(level: str, training: bool) -> None:
        torch.manual_seed(0)
        for own in inputs:
            with torch.set_grad_enabled(training), contexts[level]():
                output = part.train(training)(*own)
            if training:
                output.backward(torch.ones_like(output) / output.numel())

    def timed(level: str, training: bool) -> float:
        accelerate(model, torch.device("cpu"), Settings(level))
        return seconds(partial(run, level, training))

    return {
        mode: [timed("none", training) / timed("auto", training) for _ in range(1 + _ROUNDS)][1:]
        for mode, training in (("training", True), ("prediction", False))
    }


def main() -> None:
    print("| Times as fast as plain PyTorch | Training | Prediction |\n|---|---|---|")
    for title, (config, name) in _PARTS.items():
        if (in_bfloat16 := title.endswith("bf16")) and not operators.has_bfloat16():
            continue
        # In a process of its own, since memory that another part has freed would speed it up.
        modes: Any = run_job(
            "kernels", "compare", {}, config=config, name=name, in_bfloat16=in_bfloat16
        )
        cells = (
            f"{statistics.median(r):.1f} ({min(r):.1f} to {max(r):.1f})" for r in modes.values()
        )
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
