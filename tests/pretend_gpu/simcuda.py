"""A pretend `cuda:0` for a CPU build of torch, in a process that loaded shim.cpp before torch.

It computes on the CPU and keeps CUDA's rules: mixed devices and `.numpy()` raise, and CUDA's
autocast lists apply. It notes each wait for the device. It uses private names of torch.
"""

import collections
import contextlib
import sys
from unittest import mock

import torch
import torch._dynamo
import torch.optim.optimizer
import torch.utils._device
import torch.utils._foreach_utils
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

from tests.pretend_gpu.simgraphs import STAND_INS, Graph

aten, CUDA, CPU = torch.ops.aten, torch.device("cuda", 0), torch.device("cpu")
waits = collections.Counter()
WAITS = {
    "_local_scalar_dense",
    "nonzero",
    "_unique2",
    "unique_dim",
    "masked_select",
    "bincount",
    "equal",
}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}


def _sync(why):
    assert not Graph.recording, f"A graph is being recorded, and the host waits: {why}"
    frame = sys._getframe()
    while frame and not any(
        p in frame.f_code.co_filename for p in ("/qanet_plugin/", "/allennlp/")
    ):
        frame = frame.f_back
    file = frame.f_code.co_filename if frame else ""
    owner = "ours" if "/qanet_plugin/" in file else "framework"
    waits[owner, file.rsplit("/", 1)[-1], why] += 1


class Sim(torch.Tensor):
    @staticmethod
    def __new__(cls, inner):
        self = torch.Tensor._make_wrapper_subclass(
            cls,
            inner.shape,
            strides=inner.stride(),
            storage_offset=inner.storage_offset(),
            dtype=inner.dtype,
            device=CUDA,
        )
        self.inner = inner
        return self

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _run(op, args, kwargs or {})

    def tolist(self):
        _sync("tolist")
        return self.inner.tolist()

    def numpy(self, **_):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")

    def __reduce_ex__(self, protocol):  # Saved as a CPU tensor.
        return self.inner.detach().__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        return (
            torch.nn.Parameter(copy, self.requires_grad)
            if isinstance(self, torch.nn.Parameter)
            else copy
        )

    def __format__(self, spec):
        return format(self.item(), spec) if not self.dim() else repr(self)

    def __repr__(self):
        return f"Sim({self.inner!r})"


def _recorded(op, args, kwargs):
    return Graph.recording.run(op, args, kwargs) if Graph.recording else op(*args, **kwargs)


def _run(op, args, kwargs):
    name, target = op._opname, kwargs.get("device")
    tensors = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)]
    ours = [t for t in tensors if isinstance(t, Sim)]
    if not ours and getattr(target, "type", None) != "cuda":
        return op(*args, **kwargs | ({"pin_memory": False} if kwargs.get("pin_memory") else {}))
    host = [t for t in tensors if not isinstance(t, Sim)]
    stays = target is None or target.type == "cuda"
    if name in ("_to_copy", "copy_"):
        to_device = stays if name == "_to_copy" else isinstance(args[0], Sim)
        from_device = isinstance(args[name == "copy_"], Sim)
        if to_device != from_device and not (kwargs.get("non_blocking") or args[2:3] == (True,)):
            _sync("copy to device" if to_device else "copy to host")
    elif name in INDEXING and isinstance(args[0], Sim):
        indices = [i for i in args[1] if i is not None]
        if any(i.dtype == torch.bool or not isinstance(i, Sim) for i in indices):
            _sync("mask or CPU index")
        if len(args) > 2 and not isinstance(args[2], Sim) and args[2].dim():
            raise RuntimeError(f"{op}: the values are on the CPU")
    elif ours and host:
        writes_host = (
            op._schema.is_mutable
            and isinstance(args[0], torch.Tensor)
            and not isinstance(args[0], Sim)
        )
        if any(t.dim() for t in host) or name in ("stack", "cat") or writes_host:
            raise RuntimeError(
                f"{op}: Expected all tensors to be on the same device, but found cuda:0 and cpu"
            )
    if name in WAITS:
        _sync(name)
    plain_args, plain_kwargs = tree_map_only(Sim, lambda t: t.inner, (args, kwargs))
    if target is not None:
        plain_kwargs["device"] = CPU
    if name in ("_softmax", "_log_softmax") and args[2]:  # half_to_float exists on CUDA only.
        plain_args = (
            _recorded(aten._to_copy.default, plain_args[:1], {"dtype": torch.float32}),
            args[1],
            False,
        )
    if name.endswith("softmax_backward_data") and args[3] != args[0].dtype:
        result = _recorded(op, (*plain_args[:3], args[0].dtype), {})
        return Sim(_recorded(aten._to_copy.default, (result,), {"dtype": args[3]}))
    out = _recorded(op, plain_args, plain_kwargs)
    if out is None or not stays:
        return out
    if name == "copy_":
        return args[0]
    return (
        return_and_correct_aliasing(op, args, kwargs, tree_map_only(torch.Tensor, Sim, out))
        if ours
        else tree_map_only(torch.Tensor, Sim, out)
    )


class _Mode(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return _run(op, args, kwargs or {})


def _attention(
    q,
    k,
    v,
    attn_mask=None,
    dropout_p=0.0,
    is_causal=False,
    *,
    scale=None,
    real=torch.nn.functional.scaled_dot_product_attention,
):
    """One fused kernel after the mask's conversion and padding, as on CUDA."""
    if not q.is_cuda:
        return real(q, k, v, attn_mask, dropout_p, is_causal, scale=scale)
    if attn_mask is not None:
        if attn_mask.dtype == torch.bool:
            attn_mask = torch.where(
                attn_mask, 0.0, torch.scalar_tensor(-torch.inf, dtype=q.dtype, device=q.device)
            )
        if (length := attn_mask.size(-1)) % 8:
            attn_mask = torch.nn.functional.pad(attn_mask, (0, -length % 8))[..., :length]
    # CUDA's kernel does the dropout too. The CPU's cannot, so here there is none.
    return aten._scaled_dot_product_flash_attention_for_cpu(
        q, k, v, 0.0, is_causal, attn_mask=attn_mask, scale=scale
    )[0]


def _lstm(x, hidden, weights, *rest, real=torch._VF.lstm):
    if len({t.device for t in (x, *hidden, *weights)}) > 1:
        raise RuntimeError("lstm: Expected all tensors to be on the same device")
    if not x.is_cuda:
        return real(x, hidden, weights, *rest)

    # Step by step in ordinary operators, so that a graph can record it.
    of_input, of_state, input_bias, state_bias = weights
    (state, cell), outputs = (h[0] for h in hidden), []
    for projected in (x @ of_input.T + input_bias + state_bias).unbind(1):
        enter, forget, new, show = (projected + state @ of_state.T).chunk(4, 1)
        cell = forget.sigmoid() * cell + enter.sigmoid() * new.tanh()
        outputs.append(state := show.sigmoid() * cell.tanh())
    return torch.stack(outputs, 1), state[None], cell[None]


def _load(*args, map_location=None, real=torch.load, **kwargs):
    on_device = str(map_location).startswith("cuda")
    if callable(map_location):  # AllenNLP's device_mapping
        on_device = map_location(mock.Mock(cuda=lambda _: "cuda"), "cpu") == "cuda"
    loaded = real(*args, map_location="cpu" if on_device else map_location, **kwargs)
    return tree_map_only(torch.Tensor, lambda t: t.to(CUDA), loaded) if on_device else loaded


def _tensor(data, *args, real=torch.tensor, **kwargs):
    """torch.tensor reads CUDA scalars in a list with item(), but with Python dispatch off."""
    return real(
        tree_map_only(Sim, lambda t: t.item(), data) if isinstance(data, list) else data,
        *args,
        **kwargs,
    )


@contextlib.contextmanager
def simulated_cuda():
    torch.utils._device._device_constructors()  # It remembers `torch.tensor`, the real one.
    torch._C._set_only_lift_cpu_tensors(True)
    torch.__future__.set_overwrite_module_params_on_conversion(True)

    def nothing(*args, **kwargs):
        pass

    with contextlib.ExitStack() as stack:
        for owner, values in [
            (
                torch.cuda,
                {
                    "is_available": lambda: True,
                    "device_count": lambda: 1,
                    "current_device": lambda: 0,
                    "_lazy_init": nothing,
                    "synchronize": nothing,
                    "manual_seed_all": nothing,
                    "max_memory_allocated": lambda *a: 0,
                    "is_bf16_supported": lambda *a, **k: True,
                    "is_current_stream_capturing": lambda: False,
                },
            ),
            (torch.cuda, STAND_INS),
            (torch.version, {"cuda": "pretend"}),
            (torch.optim.Optimizer, {"_accelerator_graph_capture_health_check": nothing}),
            (torch.cuda.memory, {"reset_peak_memory_stats": nothing}),
            (torch.Tensor, {"pin_memory": lambda self: self}),
            (torch.backends.cudnn, {"is_acceptable": lambda t: False}),
            (torch.nn.functional, {"scaled_dot_product_attention": _attention}),
            (torch, {"load": _load, "tensor": _tensor}),
        ]:
            for key, value in values.items():
                stack.enter_context(mock.patch.object(owner, key, value))
        torch._VF.lstm = _lstm
        for module in ("torch.optim.optimizer", "torch.utils._foreach_utils"):
            sys.modules[module]._foreach_supported_types.append(Sim)
        stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        stack.enter_context(_Mode())
        yield
