"""Runs a training step's forward and backward pass as one CUDA graph, where that is safe."""

import gc
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from allennlp.modules import Embedding
from allennlp.modules.text_field_embedders import BasicTextFieldEmbedder
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from qanet_plugin.models.span_reader import SpanReader
from qanet_plugin.modules.encoders.acceleration.stack import AcceleratedStack
from qanet_plugin.modules.verifier.pooled import PooledVerifier
from qanet_plugin.tensors import Labels, WindowTensors


class _Recording(NamedTuple):
    graph: "torch.cuda.CUDAGraph"
    arguments: list[Tensor]  # Where the graph reads them.


class GraphedLoss:
    """Stands for a function from tensors to a loss. Each set of shapes is recorded once.

    The function may not wait for the device, and what it does in Python is done only then.
    Call `backward` on one result before asking for the next.
    """

    def __init__(self, loss_of: Callable[..., Tensor], parameters: Iterable[nn.Parameter]) -> None:
        self._loss_of = loss_of
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self._device = self.parameters[0].device
        # Results are copied out of the graphs' memory, so that all of them can share it.
        self._loss = torch.zeros((), device=self._device)
        self._gradients: dict[nn.Parameter, Tensor] = {}
        self._recordings: dict[tuple[torch.Size, ...], _Recording] = {}
        self._stream = torch.cuda.Stream(self._device)
        self._pool = torch.cuda.graph_pool_handle()
        gc.collect()  # Freeing an older graph would break a recording.

    def __call__(self, *arguments: Any) -> Tensor:
        tensors = _tensors(arguments)
        shapes = tuple(tensor.shape for tensor in tensors)
        with torch.cuda.device(self._device):
            if shapes not in self._recordings:
                self._recordings[shapes] = self._record(arguments)
            graph, places = self._recordings[shapes]
            for place, tensor in zip(places, tensors, strict=True):
                place.copy_(tensor)
            graph.replay()
        loss = self._loss.clone().requires_grad_()
        loss.register_hook(self._give_gradients)
        return loss

    def _record(self, arguments: tuple[Any, ...]) -> _Recording:
        arguments, graph = tree_map_only(Tensor, Tensor.clone, arguments), torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream())
        # A step's random numbers do not depend on whether its shapes are new.
        with torch.random.fork_rng([self._device]):
            with torch.cuda.stream(self._stream):
                self._run(arguments)  # Libraries choose and compile their kernels at first use.
            with torch.cuda.graph(graph, self._pool, self._stream, "thread_local"):
                self._run(arguments)
        torch.cuda.current_stream().wait_stream(self._stream)
        return _Recording(graph, _tensors(arguments))

    def _run(self, arguments: tuple[Any, ...]) -> None:
        torch.clear_autocast_cache()  # A graph has to make its own copies of the weights.
        loss = self._loss_of(*arguments)
        with torch.autocast("cuda", enabled=False):
            gradients = torch.autograd.grad(loss, self.parameters, allow_unused=True)
        used = {
            p: grad for p, grad in zip(self.parameters, gradients, strict=True) if grad is not None
        }
        self._gradients = self._gradients or {p: torch.empty_like(p) for p in used}
        torch._foreach_copy_([*self._gradients.values()], [g.contiguous() for g in used.values()])
        self._loss.copy_(loss.detach())
        torch.clear_autocast_cache()

    def _give_gradients(self, scale: Tensor) -> None:
        scaled = torch._foreach_mul([*self._gradients.values()], scale)
        for parameter, gradient in zip(self._gradients, scaled, strict=True):
            parameter.grad = gradient if parameter.grad is None else parameter.grad + gradient


def _tensors(arguments: tuple[Any, ...]) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, Tensor)]


def wants_graphs() -> bool:
    return os.environ.get("QANET_GRAPHS") == "1"


def has_graphs(device: torch.device) -> bool:
    return wants_graphs() and device.type == "cuda" and torch.version.cuda is not None


def is_recordable(model: nn.Module) -> bool:
    """Whether all of it is known to do the same work for any batch of one shape."""

    def is_known(part: nn.Module) -> bool:
        hooks = (part._forward_hooks, part._forward_pre_hooks, part._backward_hooks)
        homes = [
            getattr(hook, "__module__", "") for registered in hooks for hook in registered.values()
        ]
        if type(part) not in (Embedding, BasicTextFieldEmbedder):
            homes.append(type(part).__module__)
        is_plain = "forward" not in vars(part) and not getattr(part, "sparse", False)
        return is_plain and all(h.startswith(("qanet_plugin.", "torch.nn.modules.")) for h in homes)

    return (
        type(model) is SpanReader
        and type(model.verifier) in (PooledVerifier, type(None))
        and model._regularizer is None
        and all(map(is_known, model.modules()))
    )


class GraphedReader:
    """A recordable model's training loss, for the batches of a loader that `rounds_up`."""

    def __init__(self, model: SpanReader) -> None:
        self._graphed = GraphedLoss(partial(_summed_loss, model), model.parameters())
        self._model = model

    def is_current(self) -> bool:
        """A schedule may have frozen or thawed some weights."""
        trained = (parameter for parameter in self._model.parameters() if parameter.requires_grad)
        return [*map(id, trained)] == [*map(id, self._graphed.parameters)]

    def loss(self, batch: dict[str, Any]) -> Tensor | None:
        """None for a batch that holds more than words and labels."""
        inputs = batch.get("inputs")
        if not isinstance(inputs, WindowTensors):
            return None
        if not inputs.has_only_words or batch["batch"].teacher_scores:
            return None
        return self._graphed(inputs, batch["labels"]) / batch["batch"].loss_divisor()


def _summed_loss(model: SpanReader, inputs: WindowTensors, labels: Labels) -> Tensor:
    with model.autocast(), drawing_on_device(model):
        return model.examine(inputs, labels).reading.loss


@contextmanager
def drawing_on_device(model: nn.Module) -> Iterator[None]:
    """Stochastic depth as a graph can record it."""
    stacks = [part for part in model.modules() if isinstance(part, AcceleratedStack)]
    for stack in stacks:
        stack.draws_on_device = True
    try:
        yield
    finally:
        for stack in stacks:
            stack.draws_on_device = False
