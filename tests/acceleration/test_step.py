"""The graphed step, on a CPU, where its work runs again in place of a replay.

tests/pretend_gpu and tests/test_cuda.py run the graphs themselves.
"""

import json
import os
import subprocess
from contextlib import nullcontext

import pytest
import torch
from allennlp.training import TrainerCallback

from qanet_plugin import InputError
from qanet_plugin.acceleration import guards
from qanet_plugin.acceleration.cuda import graphs
from qanet_plugin.errors import DivergedError
from qanet_plugin.modules.encoders.qanet_blocks import QaNetBlocks
from tests.acceleration.comparing import assert_same_training, without_chance_after_an_epoch
from tests.support import ALLENNLP, ROOT, build_trainer, load_weights, randomize, toy_config


def graphed(*arguments, **settings):
    trainer = build_trainer(*arguments, trainer__acceleration="none", **settings)
    trainer._has_graphs = True
    return trainer


@pytest.mark.parametrize("name", ["qanet", "qanet_small", "bidaf_char"])
def test_rounding_a_batch_up_changes_neither_its_loss_nor_its_gradients(name, tmp_path):
    trainer = build_trainer(name, tmp_path)
    model, batch = randomize(trainer.model).eval(), next(iter(trainer.data_loader))
    rounded, results = batch["inputs"].rounded_up(), []
    assert rounded.passages.size(1) % 32 == rounded.questions.size(1) % 16 == 0
    for inputs in (batch["inputs"], rounded):
        loss = model.forward_tensors(inputs, batch["labels"]).reading.loss
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        results.append((loss, *torch.autograd.grad(loss, trained)))
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)
    assert graphs.obstacle(model) is None


def test_a_sublayer_that_a_gate_undoes_is_as_good_as_skipped():
    blocks, x = QaNetBlocks(hidden_size=16, dropout=0, last_survival=0.2), torch.randn(2, 5, 16)
    results = []
    for drawing in (nullcontext(), graphs.gated(blocks)):
        torch.manual_seed(1)
        with drawing:
            results.append(blocks(x))
    assert not any({"forward", "survivors"} & vars(part).keys() for part in blocks.modules())
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(results[0], blocks.eval()(x), atol=0.01)


def test_a_model_with_a_part_or_a_hook_of_someone_elses_is_not_recorded(tmp_path):
    class Foreign(torch.nn.Identity):
        pass

    model = build_trainer("qanet", tmp_path).model
    with model.pointer.register_forward_hook(lambda *_: None):
        assert graphs.obstacle(model).startswith("pointer (Pointer) is")
    assert graphs.obstacle(model) is None
    model.network.dropout = Foreign()
    assert graphs.obstacle(model).startswith("network.dropout (Foreign) is")


@pytest.mark.parametrize(
    "settings",
    [
        {"trainer__num_gradient_accumulation_steps": 3},
        {"trainer__optimizer__parameter_groups": [[["pointer"], {"lr": 0.01}]]},
        {"trainer__optimizer": {"type": "sgd", "lr": 0.1}, "trainer__grad_clipping": 0.01},
        {"trainer__moving_average__type": "exponential", "trainer__no_grad": ["embedding_encoder"]},
    ],
    ids=["accumulation", "groups", "another optimiser", "another average"],
)
def test_an_epoch_ends_at_the_weights_and_the_loss_of_allennlps_loop(tmp_path, settings):
    plain = build_trainer("qanet", tmp_path, trainer__acceleration="none", **settings)
    fast = graphed("qanet", tmp_path, **settings)
    assert_same_training(*map(without_chance_after_an_epoch, (fast, plain)))


def test_callbacks_get_each_steps_figures_one_step_later(tmp_path):
    class Listening(TrainerCallback):
        def on_batch(self, trainer, inputs, outputs, metrics, *_, batch_grad_norm, **__):
            seen[trainer._has_graphs].append([metrics["batch_loss"], batch_grad_norm])

    seen = {False: [], True: []}
    for build in (build_trainer, graphed):
        (trainer := build("bidaf", tmp_path, trainer__callbacks=[]))._callbacks = [Listening("")]
        without_chance_after_an_epoch(trainer)
    lagging = seen[False][:1] + seen[False][:-1]
    torch.testing.assert_close(torch.tensor(seen[True]), torch.tensor(lagging), rtol=1e-2, atol=0)


def test_a_recovered_run_ends_at_the_same_bits(tmp_path):
    settings = {"trainer__checkpointer__save_every_num_batches": 2, "trainer__num_epochs": 2}
    settings["trainer__checkpointer__keep_most_recent_by_count"] = 9
    graphed("qanet_small", tmp_path, **settings).train()
    whole = load_weights(tmp_path / "model_state_e2_b0.th")
    for later in ("e2_b0", "e1_b4"):
        (tmp_path / f"model_state_{later}.th").unlink()
    graphed("qanet_small", tmp_path, **settings).train()
    torch.testing.assert_close(
        load_weights(tmp_path / "model_state_e2_b0.th"), whole, atol=0, rtol=0
    )


def test_a_loss_that_is_not_finite_stops_the_run_and_reaches_no_checkpoint(tmp_path):
    trainer = graphed("bidaf", tmp_path, trainer__checkpointer__save_every_num_batches=1)
    trainer.model.pointer.start.weight.data[0, 0] = torch.inf
    with pytest.raises(DivergedError):
        trainer.train()
    assert not list(tmp_path.glob("*.th"))


def test_without_acceleration_no_module_has_a_shortcut(tmp_path):
    def shortcuts(level):
        model = build_trainer("qanet", tmp_path, trainer__acceleration=level).model
        return [
            v for m in model.modules() for v in vars(m).values() if isinstance(v, guards.Shortcut)
        ]

    assert shortcuts("auto")
    assert not shortcuts("none")
    with pytest.raises(InputError, match="acceleration is one of"):
        shortcuts("fast")


WORKERS = """
import os, torch
from allennlp.training import TrainerCallback
from qanet_plugin.acceleration.choosing import Choice
from qanet_plugin.training import trainer
from tests.acceleration.comparing import without_chance

def accelerate(model, *_):
    without_chance(model)
    return Choice(["CUDA graphs"] * (str(torch.distributed.get_rank()) in os.environ["GRAPHS"]), {})

trainer.accelerate = accelerate

@TrainerCallback.register("own_weights")
class OwnWeights(TrainerCallback):
    def on_epoch(self, trainer, **kwargs):
        state = trainer._step is not None, dict(trainer.model.named_parameters())
        torch.save(state, f"{trainer._serialization_dir}/worker{trainer._rank}.pt")
"""


@pytest.mark.slow
def test_two_workers_that_sum_one_flat_gradient_end_where_ddp_does(tmp_path):
    config = toy_config(
        "qanet",
        distributed={"cuda_devices": [-1, -1]},
        data_loader__batch_size=4,
        trainer__num_gradient_accumulation_steps=2,
        trainer__optimizer={"type": "adadelta"},
    )
    config.params["trainer"]["callbacks"].append({"type": "own_weights"})
    config.to_file(tmp_path / "config.json")
    (tmp_path / "workers.py").write_text(WORKERS)

    def run(with_graphs):
        command = [
            ALLENNLP,
            "train",
            "config.json",
            "-s",
            with_graphs,
            "--include-package",
            "workers",
        ]
        own = {"OMP_NUM_THREADS": "1", "GRAPHS": with_graphs, "PYTHONPATH": str(ROOT)}
        subprocess.run(command, cwd=tmp_path, env=os.environ | own, check=True, timeout=300)
        first, second = (load_weights(tmp_path / with_graphs / f"worker{n}.pt") for n in range(2))
        torch.testing.assert_close(first, second, atol=0, rtol=0)
        loss = json.loads((tmp_path / with_graphs / "metrics.json").read_text())["training_loss"]
        return *first, loss

    flat, ddp = run("01"), run("1")  # If one worker has no graphs, neither uses them.
    assert (flat[0], ddp[0]) == (True, False)
    torch.testing.assert_close(flat[1:], ddp[1:], atol=1e-4, rtol=1e-4)
