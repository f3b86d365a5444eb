"""What runs on the pretend GPU. test_pretend_gpu.py gives this file a process of its own."""

import json
from unittest import mock

import pytest
import torch
from allennlp.commands.evaluate import evaluate_from_archive
from allennlp.data.token_indexers import SingleIdTokenIndexer, TokenIndexer
from allennlp.interpret.saliency_interpreters import SimpleGradient

from qanet_plugin import Reader
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.modules.encoders.qanet_blocks import QaNetBlocks
from qanet_plugin.modules.encoders.stack import SublayerStack
from tests.pretend_gpu import simcuda
from tests.support import (
    DEV,
    FIXTURES,
    STOCK_LOADERS,
    URANUS,
    build_trainer,
    lengths_to_mask,
    on_both_readers,
    probabilities,
    randomize,
    train,
)

PAIRS = [(example.question, example.contexts[0]) for example in read_examples(DEV)]
ON_GPU = {"trainer__cuda_device": 0, "data_loader__batches_per_epoch": 2}


@pytest.fixture(scope="module", autouse=True)
def gpu():
    with simcuda.simulated_cuda():
        yield


def assert_as_on_the_cpu(archive, tolerance=1e-3):
    on_gpu = Reader.load(archive, cuda_device=0).answer_batch(PAIRS, attention=True)
    on_cpu = Reader.load(archive, overrides={"model.precision": "fp32"}).answer_batch(PAIRS)
    assert probabilities(on_gpu) == pytest.approx(probabilities(on_cpu), abs=tolerance)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("name", ["qanet", "qanet_small", "bidaf_char", "qanet_verifier"])
def test_a_model_trains_recovers_and_predicts(name, precision, tmp_path):
    simcuda.lstm_types.clear()
    settings = ON_GPU | {"model__precision": precision, "trainer__num_epochs": 2}
    train(name, tmp_path, **settings)
    whole = json.loads((tmp_path / "metrics.json").read_text())["training_loss"]
    (tmp_path / "model_state_e2_b0.th").unlink()
    archive = train(name, tmp_path, recover=True, **settings)
    recovered = json.loads((tmp_path / "metrics.json").read_text())["training_loss"]
    assert recovered == pytest.approx(whole, rel=1e-3)
    assert_as_on_the_cpu(archive, 1e-3 if precision == "fp32" else 0.05)
    # Gradients in float16 need the loss scaling that only "fp16" has.
    assert precision == "fp16" or torch.float16 not in simcuda.lstm_types


def test_training_shows_none_of_allennlps_deprecated_calls(tmp_path, recwarn):
    train("qanet", tmp_path, **ON_GPU)
    assert [str(w.message) for w in recwarn if w.category is FutureWarning] == []


@TokenIndexer.register("test_unknown_kind")
class UnknownKind(SingleIdTokenIndexer):
    pass


@pytest.mark.parametrize("loaders", [{}, STOCK_LOADERS])
def test_running_text_works(tmp_path, loaders):
    settings = on_both_readers(token_indexers__tokens={"type": "test_unknown_kind"}) | loaders
    assert_as_on_the_cpu(train("qanet", tmp_path, trainer__cuda_device=0, **settings))


@pytest.mark.parametrize("name", ["qanet", "ensemble", "verified-reader"])
def test_evaluation_in_several_passes_gives_the_cpus_scores(name):
    archive, passes = FIXTURES / f"archives/{name}.tar.gz", {"model.windows_per_pass": 3}
    found, expected = (
        evaluate_from_archive(archive, str(DEV), cuda_device=device, cmd_overrides=passes)
        for device in (0, -1)
    )
    assert found == pytest.approx(expected, abs=1e-2)


@pytest.mark.parametrize("hooked", [False, True])
def test_an_encoder_ignores_padding_and_shows_a_hook_the_mask_itself(hooked):
    encoder = randomize(QaNetBlocks(hidden_size=16, num_heads=2, num_convolutions=1)).eval()
    mask, seen = lengths_to_mask([11, 3]), []
    x, grad = torch.randn(2, *mask.shape, 16)
    if hooked:
        encoder.sublayers[1].register_forward_pre_hook(lambda _, given: seen.append(given[1].dtype))

    def run(device):
        own = x.to(device).requires_grad_()
        y = encoder.to(device)(own, mask.to(device))
        return y.cpu(), torch.autograd.grad(y, own, grad.to(device))[0].cpu()

    torch.testing.assert_close(run("cuda"), run("cpu"), atol=1e-4, rtol=1e-4)
    assert seen == [torch.bool] * 2 * hooked


def test_interpret_works():
    predictor = Reader.load(FIXTURES / "archives/qanet.tar.gz", cuda_device=0).predictor
    request = {"question": "Who?", "context": URANUS}
    found = SimpleGradient(predictor).saliency_interpret_from_json(request)["instance_1"]
    assert len(found["grad_input_2"]) == 2


@pytest.mark.parametrize(
    ("name", "most"), [("qanet", 1110), ("qanet_small", 1525), ("bidaf_char", 530)]
)
def test_a_step_has_few_launches_and_only_the_frameworks_waits(name, most, tmp_path, monkeypatch):
    """At toy size, and with no sublayer dropped, so that the count does not depend on chance."""
    draw = SublayerStack.survivors
    monkeypatch.setattr(SublayerStack, "survivors", lambda *given: draw(*given) | True)
    trainer = build_trainer(name, tmp_path, trainer__callbacks=[], **ON_GPU)
    trainer._train_epoch(0)
    simcuda.launches.clear()
    simcuda.waits.clear()
    trainer._train_epoch(1)
    assert simcuda.launches.total() / 2 <= most
    assert [wait for wait in simcuda.waits if wait[0] == "ours"] == []


@pytest.mark.parametrize("hooked", [False, True])
def test_training_rounds_lengths_up_unless_someone_else_would_see_it(hooked, tmp_path):
    trainer = build_trainer("qanet", tmp_path, trainer__callbacks=[], **ON_GPU)
    if hooked:
        trainer.model.pointer.register_forward_hook(lambda *_: None)
    with mock.patch.object(trainer, "batch_outputs", wraps=trainer.batch_outputs) as step:
        trainer._train_epoch(0)
    seen = [call.args[0]["inputs"] for call in step.call_args_list]
    assert (
        all(own.passages.size(1) % 32 == own.questions.size(1) % 16 == 0 for own in seen) != hooked
    )
