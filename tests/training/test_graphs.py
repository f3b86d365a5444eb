"""What CUDA graphs rely on. tests/test_cuda.py runs the graphs themselves."""

from contextlib import nullcontext

import pytest
import torch

from qanet_plugin.modules.encoders.qanet_blocks import QaNetBlocks
from qanet_plugin.training.graphs import drawing_on_device, is_recordable
from tests.support import build_trainer, randomize


@pytest.mark.parametrize("name", ["qanet", "qanet_small", "bidaf_char"])
def test_rounding_a_batch_up_changes_neither_its_loss_nor_its_gradients(name, tmp_path):
    trainer = build_trainer(name, tmp_path)
    model, batch = randomize(trainer.model).eval(), next(iter(trainer.data_loader))
    rounded, results = batch["inputs"].rounded_up(), []
    assert rounded.passages.size(1) % 32 == rounded.questions.size(1) % 16 == 0
    for inputs in (batch["inputs"], rounded):
        loss = model.examine(inputs, batch["labels"]).reading.loss
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        results.append((loss, *torch.autograd.grad(loss, trained)))
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)
    assert is_recordable(model)


def test_a_sublayer_that_is_multiplied_by_zero_is_as_good_as_skipped():
    blocks, x = QaNetBlocks(hidden_size=16, dropout=0, last_survival=0.2), torch.randn(2, 5, 16)
    results = []
    for drawing in (nullcontext(), drawing_on_device(blocks)):
        torch.manual_seed(1)
        with drawing:
            results.append(blocks(x))
    assert not blocks.draws_on_device
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(results[0], blocks.eval()(x), atol=0.01)


def test_a_model_with_a_part_or_a_hook_of_someone_elses_is_not_recorded(tmp_path):
    class Theirs(torch.nn.Identity):
        pass

    model = build_trainer("qanet", tmp_path).model
    with model.pointer.register_forward_hook(lambda *_: None):
        assert not is_recordable(model)
    assert is_recordable(model)
    model.network.dropout = Theirs()
    assert not is_recordable(model)


def test_a_run_that_cannot_have_the_graphs_it_asked_for_says_so_once(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("QANET_GRAPHS", "1")
    build_trainer("bidaf", tmp_path, trainer__callbacks=[])._train_epoch(0)
    assert caplog.text.count("runs without graphs") == 1
