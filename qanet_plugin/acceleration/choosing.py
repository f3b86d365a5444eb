"""The one place that chooses how a model runs."""

import logging
import os
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
from torch import nn

from qanet_plugin.acceleration import guards, originals
from qanet_plugin.acceleration.cpu import encoder as cpu_encoder
from qanet_plugin.acceleration.cpu import library, operators
from qanet_plugin.acceleration.cpu.layers import KernelLinear, SlicedDropout, UnpaddedMaxima
from qanet_plugin.acceleration.cpu.lstm import KernelLstm
from qanet_plugin.acceleration.cuda import encoder as cuda_encoder
from qanet_plugin.acceleration.cuda import graphs
from qanet_plugin.acceleration.cuda.step import Batch
from qanet_plugin.acceleration.cuda.trial import Trial
from qanet_plugin.acceleration.cuda.update import Updating
from qanet_plugin.acceleration.cuda.verdicts import fault_of
from qanet_plugin.models.precision import PrecisionModel
from qanet_plugin.models.span_reader import SpanReader
from qanet_plugin.modules.basics import Dropout
from qanet_plugin.modules.embedders.char_cnn import CharCnn
from qanet_plugin.modules.encoders.lstm import PaddedBiLstm
from qanet_plugin.modules.encoders.stack import SublayerStack
from qanet_plugin.modules.network import ReaderNetwork

logger = logging.getLogger(__name__)

LEVELS = ("auto", "graphs", "none")
_TURNED_OFF = "QANET_KERNELS is 0"


class Settings(NamedTuple):
    """The defaults are those of prediction."""

    level: str = "auto"
    updating: Updating | None = None  # A trainer's.
    batches: tuple[Batch, ...] = ()  # A few of its loader's, to try graphs on.
    no_graphs: str | None = None  # Why the trainer cannot use any.


class Choice(NamedTuple):
    used: list[str]
    unused: dict[str, str]  # Each with its cause.
    has_failed: bool = False  # A check has.

    @property
    def has_graphs(self) -> bool:
        return "CUDA graphs" in self.used

    def __str__(self) -> str:
        causes = "".join(f" No {what}, since {why}." for what, why in self.unused.items())
        return f"Acceleration: {', '.join(self.used) or 'none'}.{causes}"


def accelerate(model: nn.Module, device: torch.device, settings: Settings | None = None) -> Choice:
    """Gives the modules of a model on this device their shortcuts. The weights stay as they are."""
    settings = settings or Settings()
    for part in model.modules():
        for name in [k for k, value in vars(part).items() if isinstance(value, guards.Shortcut)]:
            del vars(part)[name]
        if isinstance(part, PrecisionModel):
            part.default_precision = "fp32"
    if settings.level == "none":
        choice = Choice([], {"shortcuts": 'trainer.acceleration is "none"'})
    elif device.type == "cpu":
        choice = _on_a_cpu(model)
    elif device.type == "cuda" and torch.version.cuda:
        choice = _on_a_gpu(model, device, settings)
    else:
        choice = Choice([], {"shortcuts": "they are for CPUs and NVIDIA's GPUs"})
    logger.log(logging.WARNING if choice.has_failed else logging.INFO, "%s", choice)
    return choice


def _on_a_cpu(model: nn.Module) -> Choice:
    if os.environ.get("QANET_KERNELS") == "0":
        return Choice([], {"CPU kernels": _TURNED_OFF})
    parts = list(_own_parts(model))
    for part in parts:
        if isinstance(part, Dropout):
            SlicedDropout(part).put_on()
        elif isinstance(part, CharCnn):
            UnpaddedMaxima(part).put_on("maxima")
    if not any(isinstance(part, SublayerStack | PaddedBiLstm | ReaderNetwork) for part in parts):
        return Choice([], {"CPU kernels": "the model has no network of ours"})
    if library.load() is None:
        return Choice([], {"CPU kernels": "they cannot be built here"})
    for part in parts:
        if isinstance(part, SublayerStack):
            cpu_encoder.PackedEncoder(part).put_on()
        elif type(part) is nn.Linear and min(part.weight.shape) >= operators.LANES:
            KernelLinear(part).put_on()
        elif isinstance(part, PaddedBiLstm) and originals.runs_original(
            part, "PaddedBiLstm.forward"
        ):
            for layer in (*part.forwards, *part.backwards):
                KernelLstm(layer).put_on()
        elif isinstance(part, SpanReader) and isinstance(part.network.model_encoder, SublayerStack):
            _RoundedProducts(part).put_on("autocast")
    causes = {name: cpu_encoder.obstacle(stack) for name, stack in _stacks(model).items()}
    return Choice(["CPU kernels"], {f"kernels for {n}": why for n, why in causes.items() if why})


class _RoundedProducts(guards.Shortcut):
    """With the kernels, "bf16" rounds only the factors of products. Autocast would be slower."""

    def __call__(self) -> Any:
        if self.module.precision == "bf16" and operators.has_bfloat16():
            return operators.bfloat16_products()
        return type(self.module).autocast(self.module)


def _on_a_gpu(model: nn.Module, device: torch.device, settings: Settings) -> Choice:
    is_recent = torch.cuda.get_device_capability(device) >= (8, 0)
    readers = [part for part in model.modules() if isinstance(part, PrecisionModel)]
    precision = getattr(model, "precision", None) or ("bf16" if is_recent and readers else "fp32")
    for reader in readers:
        reader.default_precision = precision

    encoders, unused = _for_triton(model, settings, is_recent, precision)
    is_training = settings.updating is not None
    if is_training and (cause := graphs.obstacle(model) or settings.no_graphs):
        unused["CUDA graphs"] = cause
    wants_graphs, has_failed = is_training and "CUDA graphs" not in unused, False
    used = {"Triton kernels": bool(encoders), "CUDA graphs": wants_graphs}
    while any(used.values()):
        trial = Trial(encoders if used["Triton kernels"] else [], is_training)
        if wants_graphs:
            trial.model, trial.updating, trial.batches = (
                model,
                settings.updating,
                [*settings.batches],
            )
        if not (fault := fault_of(trial, device)):
            break
        first = next(name for name, is_used in used.items() if is_used)
        used[first], unused[first], has_failed = False, fault, True
    if used["Triton kernels"]:
        cuda_encoder.put_kernels_on(model)
    return Choice(
        [*filter(used.get, used), *[f"{precision} products"] * bool(readers)], unused, has_failed
    )


def _for_triton(
    model: nn.Module, settings: Settings, is_recent: bool, precision: str
) -> tuple[list[SublayerStack], dict[str, str]]:
    """The encoders that its kernels can run, and why they cannot run the others."""
    stacks = _stacks(model)
    obstacles = {
        "the model has no qanet_blocks": not stacks,
        'trainer.acceleration is "graphs"': settings.level == "graphs",
        _TURNED_OFF: os.environ.get("QANET_KERNELS") == "0",
        "this GPU is older than compute capability 8.0": not is_recent,
        f"they multiply in bf16, and the precision is {precision}": precision != "bf16",
        "Triton is not installed": not find_spec("triton"),
    }
    if cause := next(filter(obstacles.get, obstacles), None):
        return [], {"Triton kernels": cause}
    causes = {name: cuda_encoder.obstacle(stack) for name, stack in stacks.items()}
    encoders = [stack for name, stack in stacks.items() if not causes[name]]
    return encoders, {f"Triton kernels for {name}": why for name, why in causes.items() if why}


def _stacks(model: nn.Module) -> dict[str, SublayerStack]:
    return {name: part for name, part in model.named_modules() if isinstance(part, SublayerStack)}


def _own_parts(module: nn.Module) -> Iterator[nn.Module]:
    """Neither a stack's layers, which its kernels take whole, nor a Hugging Face transformer's."""
    yield module
    if not isinstance(module, SublayerStack) and not hasattr(module, "config_class"):
        for child in module.children():
            yield from _own_parts(child)
