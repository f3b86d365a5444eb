"""Records work as CUDA graphs, and says which models allow that."""

import gc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from allennlp.modules import Embedding, Highway
from allennlp.modules.text_field_embedders import BasicTextFieldEmbedder
from torch import Tensor, nn

from qanet_plugin.acceleration import guards
from qanet_plugin.models.span_reader import SpanReader
from qanet_plugin.modules.encoders.stack import SublayerStack
from qanet_plugin.modules.verifier.pooled import PooledVerifier

Work = Callable[[], object]
_KNOWN = ("qanet_plugin.", "torch.nn.modules.")


class Recorder:
    """Its graphs share their memory, so each must copy its results out before it ends."""

    def __init__(self, device: torch.device, records: bool = True) -> None:
        self._records = records and device.type == "cuda"
        if self._records:
            self._stream, self._pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()

    def record(self, work: Work) -> Work:
        """Does the work once, and gives what does it again: without graphs, the work itself.

        It may not wait for the device, and what it does in Python is not done again.
        """
        if not self._records:
            work()
            return work
        graph, collects = torch.cuda.CUDAGraph(), gc.isenabled()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            work()  # Libraries choose and compile their kernels at first use.
            self._stream.synchronize()
            gc.disable()  # Freeing an older graph would break the recording.
            # Not `torch.cuda.graph`, which empties the allocator's cache each time.
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                work()
            finally:
                graph.capture_end()
                if collects:
                    gc.enable()
        torch.cuda.current_stream().wait_stream(self._stream)
        return graph.replay


def obstacle(model: Any) -> str | None:
    """Why this model is not known to do the same work for any batch of one shape."""
    if type(model) is not SpanReader or type(model.verifier) not in (PooledVerifier, type(None)):
        return "they are for a span_reader with no verifier, or a pooled one"
    if model._regularizer is not None:
        return "the model has a regulariser"
    if not model.network.words.works_word_by_word:
        return "the embedder reads running text"
    for name, part in model.named_modules():
        if not _is_known(part):
            return f"{name or 'the model'} ({type(part).__name__}) is foreign, changed or hooked"
    return None


def _is_known(part: nn.Module) -> bool:
    hooks = (part._forward_hooks, part._forward_pre_hooks, part._backward_hooks)
    code: list[Any] = [hook for registered in hooks for hook in registered.values()]
    if type(part) not in (Embedding, BasicTextFieldEmbedder, Highway):
        code += [type(part), type(part).forward, getattr(part, "branch", type(part))]
    return (
        all(getattr(piece, "__module__", "").startswith(_KNOWN) for piece in code)
        and (any(hooks) or not guards.has_hooks(part))  # Those of all modules, for one.
        and not guards.is_patched(part)
        and not getattr(part, "sparse", False)
        and not any(p._backward_hooks for p in part.parameters(recurse=False))
    )


@contextmanager
def gated(model: nn.Module) -> Iterator[None]:
    """Stochastic depth as a graph can record it: every sublayer runs, and a gate undoes it."""
    stacks = (part for part in model.modules() if isinstance(part, SublayerStack))
    with ExitStack() as undo:
        for stack in (stack for stack in stacks if stack.last_survival < 1):
            gates = _Gates(stack)
            vars(stack)["survivors"] = gates.draw
            undo.callback(vars(stack).pop, "survivors")
            for number, sublayer in enumerate(stack.sublayers):
                vars(sublayer)["forward"] = _Gated(sublayer, partial(gates.of, number))
                undo.callback(vars(sublayer).pop, "forward")
        yield


class _Gates:
    def __init__(self, stack: SublayerStack) -> None:
        self._stack = stack

    def draw(self) -> Tensor:
        stack = self._stack
        self._gates = type(stack).survivors(stack, stack.norm.weight.device).float()
        return torch.ones(len(stack.sublayers), dtype=torch.bool)

    def of(self, number: int) -> Tensor:
        return self._gates[number]


class _Gated(guards.Shortcut):
    def __init__(self, sublayer: nn.Module, gate: Callable[[], Tensor]) -> None:
        super().__init__(sublayer)
        self._gate = gate

    def __call__(self, x: Tensor, mask: Tensor) -> Tensor:
        return torch.lerp(x, self.plain(x, mask).to(x.dtype), self._gate().to(x.dtype))
