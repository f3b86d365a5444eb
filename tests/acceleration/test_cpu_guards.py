"""Whatever is done to a module, the kernels give plain PyTorch's result or step aside."""

import copy
import importlib.util
import inspect
import pickle
from unittest import mock

import pytest
import torch
from allennlp.data import Vocabulary
from allennlp.models import load_archive
from torch import nn
from torch.ao.quantization import quantize_dynamic
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils import parametrizations, prune
from torch.utils.flop_counter import FlopCounterMode

from qanet_plugin.acceleration import guards, originals
from qanet_plugin.acceleration.choosing import accelerate
from qanet_plugin.acceleration.cpu import library, operators
from qanet_plugin.acceleration.cpu.layers import KernelLinear
from qanet_plugin.acceleration.cpu.packed import PackedSublayer
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.modules.embedders.char_cnn import CharCnn
from qanet_plugin.modules.encoders import sublayers
from qanet_plugin.modules.encoders.lstm import PaddedBiLstm
from qanet_plugin.modules.encoders.qanet_blocks import QaNetBlocks
from qanet_plugin.modules.encoders.sublayers import FeedForward
from tests.support import CPU, TINY_ARCHIVE, TRAIN, accelerated, lengths_to_mask, randomize

pytestmark = pytest.mark.filterwarnings("ignore")
MASK = lengths_to_mask([9, 4, 6])


@pytest.fixture(autouse=True)
def kernels():
    if library.load() is None:
        pytest.skip("no C++ compiler")


@pytest.fixture
def encoder():
    settings = {"num_heads": 2, "num_convolutions": 1, "dropout": 0, "last_survival": 1}
    return accelerated(randomize(QaNetBlocks(hidden_size=16, **settings)))


def kernel_linear(*sizes):
    KernelLinear(layer := nn.Linear(*sizes)).put_on()
    return layer


def assert_as_plain(compute):
    found = compute()
    with mock.patch.object(guards, "is_watched", return_value=True):
        torch.testing.assert_close(found, compute(), atol=2e-4, rtol=1e-3)


def linear_layers(module):
    return [layer for layer in module.modules() if isinstance(layer, nn.Linear)]


def pruned(module):
    for layer in linear_layers(module):
        prune.l1_unstructured(layer, "weight", 0.5)


def pruned_for_good(module):
    pruned(module)
    for layer in linear_layers(module):
        prune.remove(layer, "weight")  # This puts the weight after the bias.


class Doubled(FeedForward):
    def branch(self, x, mask):
        return 2 * super().branch(x, mask)


CHANGES = {
    "pruned": pruned,
    "pruned for good": pruned_for_good,
    "weight norm": lambda e: parametrizations.weight_norm(e.sublayers[0].pointwise),
    "forward hook": lambda e: e.sublayers[2].expand.register_forward_hook(lambda *a: a[2] * 3),
    "pre-hook": lambda e: e.sublayers[1].register_forward_pre_hook(lambda _, a: (-a[0], a[1])),
    "backward hook": lambda e: e.sublayers[2].norm.register_full_backward_hook(
        lambda _, grads, __: (grads[0] * 0,)
    ),
    "hook on the last norm": lambda e: e.norm.register_forward_hook(lambda *a: a[2].flip(1)),
    "hook on dropout": lambda e: e.sublayers[0].dropout.register_forward_hook(lambda *a: -a[2]),
    "another epsilon": lambda e: setattr(e.sublayers[0].norm, "eps", 1.0),
    "no bias": lambda e: setattr(e.sublayers[2].expand, "bias", None),
    "another layer": lambda e: setattr(e.sublayers[1], "combine", nn.Tanh()),
    "circular padding": lambda e: setattr(e.sublayers[0].depthwise, "padding_mode", "circular"),
    "causal": lambda e: setattr(e.sublayers[1], "causal", True),
    "patched forward": lambda e: setattr(e.sublayers[2].contract, "forward", torch.sin),
    "subclass": lambda e: e.sublayers.append(Doubled(16, 16, 0)),
    "narrower layers": lambda e: (
        setattr(e.sublayers[2], "expand", nn.Linear(16, 5)),
        setattr(e.sublayers[2], "contract", nn.Linear(5, 16)),
    ),
}


@pytest.mark.parametrize("comes_first", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_encoder_gives_the_plain_outputs_and_gradients(encoder, change, comes_first):
    CHANGES[change](encoder)
    if comes_first:
        accelerate(encoder, CPU)
    x, grad = torch.randn(3, 9, 16, requires_grad=True), torch.randn(3, 9, 16)
    inputs = [x, *encoder.parameters()]
    assert_as_plain(
        lambda: (y := encoder(x, MASK), torch.autograd.grad(y, inputs, grad, allow_unused=True))
    )


@pytest.mark.parametrize(
    ("old", "new", "method", "is_harmless"),
    [
        ("pointwise(x).relu()", "pointwise(x).tanh()", "Convolution.branch", False),
        ("x + self.dropout(self.", "self.dropout(x + self.", "Sublayer.forward", False),
        ("pointwise(x).relu()", "pointwise(\n x).relu()  # A remark.", "Convolution.branch", True),
    ],
)
def test_an_edit_of_a_sublayers_source_is_what_runs(
    encoder, tmp_path, monkeypatch, old, new, method, is_harmless
):
    source = inspect.getsource(sublayers)
    assert old in source
    (tmp_path / "edited.py").write_text(source.replace(old, new))
    spec = importlib.util.spec_from_file_location("edited", tmp_path / "edited.py")
    spec.loader.exec_module(edited := importlib.util.module_from_spec(spec))
    kind, name = method.split(".")
    monkeypatch.setattr(getattr(sublayers, kind), name, getattr(getattr(edited, kind), name))
    assert ("sublayers.0 (Convolution) is not" not in str(accelerate(encoder, CPU))) == is_harmless
    x = torch.randn(3, 9, 16)
    assert_as_plain(lambda: encoder(x, MASK))


def test_the_digests_are_those_of_todays_layers():
    kinds = vars(sublayers) | {
        "CharCnn": CharCnn,
        "PaddedBiLstm": PaddedBiLstm,
        "SublayerStack": QaNetBlocks,
    }
    methods = {name: name.split(".") for name in originals.DIGESTS}
    digests = {name: originals.digest(getattr(kinds[k], m)) for name, (k, m) in methods.items()}
    assert digests == originals.DIGESTS


def test_characters_without_their_padding_give_the_plain_result():
    vocabulary = Vocabulary(tokens_to_add={"token_characters": list("abcdef")})
    cnn = accelerated(randomize(CharCnn(vocabulary, embedding_dim=4, num_filters=16)))
    words = torch.randint(1, 8, (5, 9)) * lengths_to_mask([9, 1, 0, 4, 2])
    assert "maxima" in vars(cnn)
    assert_as_plain(lambda: (y := cnn(words), torch.autograd.grad(y.sum(), [*cnn.parameters()])))


@pytest.mark.parametrize(
    "change",
    [copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e)), lambda e: e.double().float()],
    ids=["copied", "pickled", "converted back"],
)
def test_harmless_changes_keep_the_kernels(encoder, change):
    encoder = change(encoder)
    encoder.sublayers[0].dropout.rate = 0.3
    with mock.patch.object(operators, "sublayer", wraps=operators.sublayer) as kernel:
        encoder(torch.randn(3, 9, 16), MASK.float())
    assert kernel.call_count == 3


@pytest.mark.parametrize(
    "mask",
    [
        MASK.float(),
        MASK.long(),
        MASK.flip(1),
        MASK & (torch.arange(9) != 2),
        MASK[1:2],
        MASK[:, :1],
    ],
    ids=["float", "long", "left padding", "hole", "one row", "one column"],
)
def test_any_mask_means_what_a_whole_boolean_one_means(encoder, mask):
    x = torch.randn(3, 9, 16)
    assert_as_plain(lambda: encoder(x, mask))
    torch.testing.assert_close(encoder(x, mask), encoder(x, mask.bool().expand(3, 9).clone()))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_weights_of_another_type_work_with_it_and_no_kernel_misreads_them(encoder, dtype):
    x, layer = torch.randn(3, 9, 16), kernel_linear(16, 4)
    for module in (encoder, layer):
        expected = module(x)
        found = module.to(dtype)(x.to(dtype))
        torch.testing.assert_close(found, expected.to(dtype), atol=0.15, rtol=0.05)
    with pytest.raises(RuntimeError):
        layer(x)
    assert "float32 weights" in str(accelerate(encoder, CPU))


def test_input_of_the_wrong_width_is_refused(encoder):
    with pytest.raises(RuntimeError):
        encoder(torch.randn(3, 9, 32))


@pytest.mark.parametrize("change", ["pruned", "quantised", "global hook"])
def test_a_whole_changed_reader_gives_the_plain_answers(change):
    archive = load_archive(TINY_ARCHIVE)
    model, batch = accelerated(archive.model.eval()), archive.validation_dataset_reader.batch
    seen, hook = [], None
    if change == "pruned":
        pruned(model)
    elif change == "quantised":
        model = quantize_dynamic(model, {nn.Linear})
    else:
        hook = nn.modules.module.register_module_forward_hook(lambda m, *_: seen.append(m))

    def answer():
        seen.clear()
        found = model.predict(batch(read_examples(TRAIN)[:6]))
        return len(seen), [p.candidates[0].start for p in found], [p.score for p in found]

    try:
        assert_as_plain(answer)
    finally:
        if hook:
            hook.remove()


def test_second_derivatives_through_a_shared_encoder_are_pytorchs(encoder):
    x, layer = torch.randn(3, 9, 16, requires_grad=True), kernel_linear(16, 16)
    inputs = [x, layer.weight, *encoder.sublayers.parameters()]

    def curvature():
        with sdpa_kernel(SDPBackend.MATH):
            loss = encoder(encoder(layer(x), MASK), MASK).sin().mean()
        grads = torch.autograd.grad(loss, inputs, create_graph=True)
        return grads, torch.autograd.grad(sum(g.square().sum() for g in grads), inputs)

    assert_as_plain(curvature)


def test_a_differentiable_gradient_has_the_same_dropout_mask():
    layer, x = FeedForward(16, 16, 0.5), torch.randn(20, 16, requires_grad=True)
    loss = PackedSublayer(layer)(x, torch.tensor([0, 7, 20])).square().sum()
    torch.testing.assert_close(
        torch.autograd.grad(loss, x, create_graph=True), torch.autograd.grad(loss, x)
    )


def test_transforms_and_modes_see_pytorchs_operators(encoder):
    x = torch.randn(1, 3, 16)

    def everything():
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            encoder(x)
        with sdpa_kernel(SDPBackend.MATH):
            return (
                counter.get_total_flops(),
                torch.func.jacrev(encoder)(x),
                torch.func.jvp(encoder, (x,), (x.cos(),)),
                torch.autograd.functional.jacobian(encoder, x, vectorize=True),
            )

    assert_as_plain(everything)


def test_an_encoder_that_steps_aside_still_multiplies_in_bfloat16(encoder):
    seen = []
    encoder.sublayers[2].expand.register_forward_hook(lambda *a: seen.append(a[2].dtype))
    x = torch.randn(3, 9, 16)
    with operators.bfloat16_products():
        found = encoder(x, MASK)
    torch.testing.assert_close(found, encoder(x, MASK), atol=0.05, rtol=0.05)
    assert seen == [torch.bfloat16, torch.float32]


LSTM_CHANGES = {
    "none": lambda e: None,
    "pruned": lambda e: prune.l1_unstructured(e.forwards[0], "weight_hh_l0", 0.5),
    "hook": lambda e: e.backwards[0].register_forward_hook(lambda *a: (-a[2][0], a[2][1])),
    "time first": lambda e: setattr(e.forwards[0], "batch_first", False),
    "frozen": lambda e: e.forwards[0].weight_ih_l0.requires_grad_(False),
    "two layers": lambda e: setattr(e.forwards, "0", nn.LSTM(4, 16, 2, batch_first=True)),
    "no bias": lambda e: setattr(e.forwards, "0", nn.LSTM(4, 16, bias=False, batch_first=True)),
    "a GRU": lambda e: setattr(e.forwards, "0", nn.GRU(4, 16, batch_first=True)),
}


@pytest.mark.parametrize("change", LSTM_CHANGES)
def test_a_changed_lstm_gives_the_plain_outputs_and_two_derivatives(change):
    encoder, x = (
        accelerated(PaddedBiLstm(input_size=4, hidden_size=16)),
        torch.randn(3, 9, 4).requires_grad_(),
    )
    LSTM_CHANGES[change](encoder)
    inputs = [x, *(weight for weight in encoder.parameters() if weight.requires_grad)]

    def derivatives():
        loss = encoder(x, MASK).sin().sum()
        first = torch.autograd.grad(loss, inputs, retain_graph=True)
        again = torch.autograd.grad(loss, inputs, create_graph=True)
        return loss, first, torch.autograd.grad(sum(g.square().mean() for g in again), inputs)

    assert_as_plain(derivatives)
