"""CUDA's graphs and streams for the pretend GPU.

As on a real one, a recording changes nothing that was there before it, may neither wait nor copy
from the host, and is replayed with its Python numbers as they were, on the same memory.
"""

from contextlib import nullcontext
from unittest import mock

import torch
from torch.utils._pytree import tree_leaves


def _tensors(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def _memory(tensor):
    return tensor.untyped_storage().data_ptr()


class Graph:
    recording = None

    def capture_begin(self, *_, **__):
        Graph.recording, self._operators, self._own, self._before = self, [], set(), {}

    def capture_end(self):
        Graph.recording = None
        with torch.utils._python_dispatch._disable_current_modes():
            for storage, content in self._before.values():
                storage.copy_(content)

    def run(self, operator, arguments, named):
        for place, schema in enumerate(operator._schema.arguments):
            if schema.alias_info and schema.alias_info.is_write:
                written = arguments[place] if place < len(arguments) else named.get(schema.name)
                for tensor in _tensors(written):
                    if _memory(tensor) not in self._own and _memory(tensor) not in self._before:
                        storage = tensor.untyped_storage()
                        self._before[_memory(tensor)] = storage, storage.clone()
        result = operator(*arguments, **named)
        read = set(map(_memory, _tensors((arguments, named))))
        made = [None if _memory(t) in read else t for t in _tensors(result)]
        self._own.update(_memory(tensor) for tensor in made if tensor is not None)
        self._operators.append((operator, arguments, named, made))
        return result

    def replay(self):
        with torch.utils._python_dispatch._disable_current_modes(), torch.no_grad():
            for operator, arguments, named, made in self._operators:
                for old, new in zip(made, _tensors(operator(*arguments, **named)), strict=True):
                    if old is not None:
                        old.copy_(new)


STAND_INS = {
    "CUDAGraph": Graph,
    "Stream": mock.Mock(),
    "Event": mock.Mock(),
    "current_stream": mock.Mock(),
    "graph_pool_handle": mock.Mock(),
    "stream": lambda _: nullcontext(),
    "device": lambda _: nullcontext(),
    "device_of": lambda _: nullcontext(),
    "get_device_name": lambda *_: "A pretend GPU",
    "get_device_capability": lambda *_: (9, 0),
    "get_rng_state": lambda *_: torch.get_rng_state(),
    "set_rng_state": lambda state, *_: torch.set_rng_state(state),
    "manual_seed": lambda _: None,
}
