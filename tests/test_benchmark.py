import pytest
import torch

from benchmarks import run

JOBS = {"qanet, bf16": dict, "qanet": dict, "peer, int8": dict}


@pytest.mark.parametrize(
    ("device", "native", "kept", "reasons"),
    [
        (-1, False, ["qanet", "peer, int8"], ["qanet, bf16: this CPU has no AVX512-BF16"]),
        (-1, True, list(JOBS), []),
        (0, False, list(JOBS), []),
    ],
)
def test_bfloat16_is_timed_only_where_it_is_native(monkeypatch, device, native, kept, reasons):
    monkeypatch.setattr(run, "CUDA_DEVICE", device)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    skipped = []
    assert list(run.without_emulated(JOBS, skipped)) == kept
    assert skipped == reasons
