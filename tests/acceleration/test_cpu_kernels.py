import platform
import shutil
from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qanet_plugin.acceleration.cpu import library, operators
from qanet_plugin.acceleration.cpu.lstm import KernelLstm
from qanet_plugin.acceleration.cpu.packed import PackedSublayer
from qanet_plugin.modules.encoders.sublayers import Convolution, FeedForward, SelfAttention
from tests.support import lengths_to_mask, randomize

LENGTHS = [1, 2, 16, 0, 67, 130]
SUBLAYERS = {
    "convolution": lambda rate: Convolution(48, 7, rate),
    "wide convolution": lambda rate: Convolution(128, 5, rate),
    "convolution of over 512": lambda rate: Convolution(528, 3, rate),
    "heads of 16": lambda rate: SelfAttention(128, 8, rate),
    "heads of 24": lambda rate: SelfAttention(96, 4, rate),
    "heads of 2": lambda rate: SelfAttention(16, 8, rate),
    "causal": lambda rate: SelfAttention(64, 2, rate, causal=True),
    "feed-forward": lambda rate: FeedForward(32, 80, rate),
}


@pytest.fixture(autouse=True)
def kernels():
    if library.load() is None:
        pytest.skip("no C++ compiler")


@pytest.fixture
def rebuilt():
    library.load.cache_clear()
    yield
    library.load.cache_clear()


def compare_with_pytorch(name, rate):
    layer, mask = randomize(SUBLAYERS[name](rate)), lengths_to_mask(LENGTHS)
    x = torch.randn(*mask.shape, layer.norm.weight.numel(), requires_grad=True)
    fast = PackedSublayer(layer)(x[mask], torch.tensor([0, *LENGTHS]).cumsum(0))
    branch = layer.branch(x, mask)[mask]
    kept = fast != x[mask]
    assert kept[branch != 0].float().mean().item() == pytest.approx(1 - rate, abs=0.02)
    plain = x[mask] + (branch * kept / (1 - rate) if rate else branch)
    grad, inputs = torch.randn_like(plain), [x, *layer.parameters()]
    results = [(y, *torch.autograd.grad(y, inputs, grad)) for y in (fast, plain)]
    torch.testing.assert_close(*results, atol=5e-4, rtol=1e-4)


@pytest.mark.parametrize("rate", [0, 0.3])
@pytest.mark.parametrize("name", SUBLAYERS)
def test_outputs_and_gradients_equal_pytorchs(name, rate):
    compare_with_pytorch(name, rate)


def compare_lstm_with_pytorch(sequences, length, width, scale=1, trained=True):
    layer = randomize(torch.nn.LSTM(5, width, batch_first=True)).requires_grad_(trained)
    x = (scale * torch.randn(sequences, length, 5)).requires_grad_()
    with mock.patch.object(torch.nn.LSTM, "forward", side_effect=AssertionError):
        fast = KernelLstm(layer)(x)[0]
    grad, inputs = (
        torch.randn(sequences, length, width),
        [x, *layer.parameters()] if trained else [x],
    )
    results = [(y, *torch.autograd.grad(y, inputs, grad)) for y in (fast, layer(x)[0])]
    torch.testing.assert_close(*results, atol=2e-4 * scale, rtol=1e-4)


@given(st.integers(1, 20), st.integers(1, 30), st.sampled_from([16, 48, 128]), st.integers(1, 3))
def test_an_lstms_outputs_and_gradients_equal_pytorchs(sequences, length, width, threads):
    with mock.patch.object(torch, "get_num_threads", return_value=threads):
        compare_lstm_with_pytorch(sequences, length, width)


def test_a_frozen_lstm_passes_the_gradient_on():
    compare_lstm_with_pytorch(3, 9, 16, trained=False)


def test_an_lstms_gates_saturate_without_overflow():
    compare_lstm_with_pytorch(3, 9, 16, scale=1000)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 flags")
@pytest.mark.parametrize("flag", ["-mno-avx512f", "-mno-avx"])
def test_cpus_with_narrower_vectors_get_the_same(monkeypatch, rebuilt, flag):
    monkeypatch.setattr(library, "_FLAGS", [*library._FLAGS, flag])
    for name in SUBLAYERS:
        compare_with_pytorch(name, 0.3)
    compare_lstm_with_pytorch(7, 20, 48)


@given(st.integers(0, 400), st.integers(0, 300), st.integers(1, 150), st.booleans(), st.booleans())
def test_the_product_equals_pytorchs_for_any_sizes_and_strides(
    rows, depth, columns, flip_a, flip_b
):
    a = (
        torch.randn(depth, rows).T if flip_a else torch.randn(rows, 2 * depth)[:, ::2]
    ).requires_grad_()
    b = (torch.randn(columns, depth).T if flip_b else torch.randn(depth, columns)).requires_grad_()
    grad = torch.randn(rows, columns)
    with mock.patch.object(library.load(), "lanes", return_value=16):  # On any CPU.
        products = (operators.matmul(a, b), a @ b)
        results = [(y, *torch.autograd.grad(y, [a, b], grad)) for y in products]
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("causal", [False, True])
def test_attention_dropout_gives_pytorchs_result_under_the_same_mask(causal):
    layer = randomize(SelfAttention(48, 3, 0, causal=causal, attention_dropout=0.3))
    mask = lengths_to_mask(LENGTHS)
    x = torch.randn(*mask.shape, 48, requires_grad=True)
    fast = PackedSublayer(layer)(x[mask], torch.tensor([0, *LENGTHS]).cumsum(0))
    grad, inputs = torch.randn_like(fast), [x, *layer.parameters()]
    by_kernel = torch.autograd.grad(fast, inputs, grad, retain_graph=True)
    with mock.patch.object(layer, "branch", wraps=layer.branch) as branch:
        by_pytorch = torch.autograd.grad(fast, inputs, grad, create_graph=True)
    torch.testing.assert_close(by_kernel, by_pytorch, atol=5e-4, rtol=1e-4)
    scales = branch.call_args.args[2]
    torch.testing.assert_close(fast, (x + layer.branch(x, mask, scales))[mask], atol=5e-4, rtol=0)
    assert scales.unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert scales.mean().item() == pytest.approx(1, abs=0.01)
    for axis in range(4):  # Neighbours are dropped independently.
        assert (scales == scales.roll(1, axis)).float().mean() == pytest.approx(0.58, abs=0.01)


def test_attention_dropout_ties_no_two_queries_or_keys_together():
    masks = operators._dropout_scales(library.load().weight_scales, (8, 300, 300), 0.1, seed=1)
    for side in (masks - 1, masks.mT - 1):
        correlations = (9 * side @ side.mT / 300)[:, ~torch.eye(300, dtype=torch.bool)]
        assert correlations.std().item() == pytest.approx(300**-0.5, rel=0.03)
        assert correlations.abs().max() < 0.45


def test_attention_that_is_all_on_one_key_has_pytorchs_gradients():
    layer, mask = randomize(SelfAttention(32, 2, 0)), lengths_to_mask([40])
    layer.project.weight.data[:64] *= 10
    x = torch.randn(1, 40, 32, requires_grad=True)
    outputs = PackedSublayer(layer)(x[0], torch.tensor([0, 40])), layer(x, mask)[0]
    grad = torch.randn(40, 32)
    fast, plain = (torch.autograd.grad(y, x, grad)[0] for y in outputs)
    assert (fast - plain).norm() < 1e-3 * plain.norm()


def test_attention_dropout_spreads_the_output_as_pytorchs_does_and_only_in_training():
    layer = randomize(SelfAttention(16, 2, 0, attention_dropout=0.3))
    x, mask = torch.randn(1, 9, 16).expand(4000, -1, -1), torch.ones(4000, 9, dtype=torch.bool)

    def moments():
        fast = PackedSublayer(layer)(x[mask], torch.arange(4001) * 9).view_as(x)
        return [torch.stack(torch.std_mean(y, 0)) for y in (fast, layer(x, mask))]

    fast, plain = moments()
    assert plain[0].min() > 0
    assert ((fast - plain).abs() < 0.12 * plain[0]).all()
    layer.eval()
    fast, plain = moments()
    assert fast[0].max() < 1e-5
    torch.testing.assert_close(fast, plain)


def test_dropout_masks_follow_torchs_seed():
    layer, x, bounds = FeedForward(16, 16, 0.5), torch.randn(50, 16), torch.tensor([0, 50])
    torch.manual_seed(1)
    first, second = PackedSublayer(layer)(x, bounds), PackedSublayer(layer)(x, bounds)
    assert ((first == x) == (second == x)).float().mean().item() == pytest.approx(0.5, abs=0.06)
    torch.manual_seed(1)
    assert torch.equal(PackedSublayer(layer)(x, bounds), first)


@pytest.mark.parametrize("name", SUBLAYERS)
def test_a_nan_weight_is_not_hidden(name):
    layer = SUBLAYERS[name](0)
    list(layer.parameters())[2].data.flatten()[2] = torch.nan
    x = torch.randn(5, layer.norm.weight.numel())
    assert PackedSublayer(layer)(x, torch.tensor([0, 5])).isnan().any()


def test_without_a_compiler_the_plain_path_runs(monkeypatch, caplog, rebuilt):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert not operators.can_run(torch.zeros(1))
    assert "could not be built" in caplog.text


@pytest.mark.parametrize("damage", [lambda b: b[:5000], lambda b: b[:9000] + b"x" + b[9000:-1]])
def test_a_damaged_library_is_built_again(tmp_path, monkeypatch, damage):
    whole = library._build()
    monkeypatch.setenv("QANET_CACHE", str(tmp_path))
    (tmp_path / whole.name).write_bytes(damage(whole.read_bytes()))
    assert library._build().read_bytes() == whole.read_bytes()


@pytest.mark.parametrize("compiler", ["clang++ -O2", "c++"])
def test_clang_and_a_compiler_without_openmp_give_the_same(
    tmp_path, monkeypatch, rebuilt, compiler
):
    if not shutil.which(compiler.split()[0]):
        pytest.skip("no clang")
    script = tmp_path / "no-openmp"  # As Apple's clang is.
    script.write_text('#!/bin/sh\ncase " $* " in *" -fopenmp "*) exit 1;; esac\nexec "$@"')
    monkeypatch.setenv("CXX", f"sh {script} {compiler}")
    for name in SUBLAYERS:
        compare_with_pytorch(name, 0.3)
    compare_lstm_with_pytorch(7, 20, 48)


def test_an_unchecked_system_runs_plain_pytorch_unless_asked(monkeypatch, rebuilt):
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    assert library.load() is None
    library.load.cache_clear()
    monkeypatch.setenv("QANET_KERNELS", "1")
    assert library.load() is not None


@pytest.fixture
def bfloat16():
    if not operators.has_bfloat16():
        pytest.skip("this CPU has no AVX512-BF16")


@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize("sizes", [(1, 1, 1), (7, 33, 17), (400, 257, 70), (16, 31, 64)])
def test_a_bfloat16_product_is_that_of_the_rounded_factors(bfloat16, sizes, flipped):
    rows, depth, columns = sizes
    a = torch.randn(depth, rows).T if flipped else torch.randn(rows, depth)
    b = torch.randn(depth, columns)
    with operators.bfloat16_products():
        found = operators.matmul(a, b)
    expected = a.bfloat16().float() @ b.bfloat16().float()
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(operators.matmul(a, b), a @ b, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", SUBLAYERS)
def test_bfloat16_outputs_and_gradients_are_near_float32s(bfloat16, name):
    layer, bounds = randomize(SUBLAYERS[name](0)), torch.tensor([0, *LENGTHS]).cumsum(0)
    x = torch.randn(sum(LENGTHS), layer.norm.weight.numel(), requires_grad=True)
    with operators.bfloat16_products():
        rounded = PackedSublayer(layer)(x, bounds)
    grad, inputs = torch.randn_like(x), [x, *layer.parameters()]
    found, expected = (
        (y, *torch.autograd.grad(y, inputs, grad))
        for y in (rounded, PackedSublayer(layer)(x, bounds))
    )
    assert not torch.equal(found[0], expected[0])
    for near, exact in zip(found, expected, strict=True):
        assert (near - exact).norm() <= 0.08 * exact.norm()  # A ReLU near zero may flip.
