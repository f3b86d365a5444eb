import json
import os
import subprocess

import pytest
import torch
from allennlp.commands.evaluate import evaluate_from_archive
from allennlp.common import Params
from allennlp.common.util import find_open_port

from tests.support import ALLENNLP, DEV, ROOT, load_weights, toy_config

CALLBACK = """
import torch
from allennlp.training import TrainerCallback

@TrainerCallback.register("save_own_weights")
class SaveOwnWeights(TrainerCallback):
    def on_epoch(self, trainer, metrics, epoch, **kwargs):
        torch.save(trainer.model.state_dict(), f"worker{torch.distributed.get_rank()}.th")
"""


def test_two_workers_with_odd_numbers_of_batches_agree_with_one_process(tmp_path):
    documented = Params.from_file(ROOT / "training_configs/qanet_distributed.jsonnet").params[
        "distributed"
    ]
    config = toy_config(
        "qanet_small",
        distributed=documented | {"cuda_devices": [-1, -1]},
        dataset_reader__unrelated_rate=0,
        data_loader__batch_size=6,  # 5 batches
        validation_data_loader__batch_size=3,  # 3 batches
        model__model_encoder__last_survival=0.5,
        trainer__num_epochs=2,
        trainer__num_gradient_accumulation_steps=2,
    )
    config.params["trainer"]["callbacks"].append({"type": "save_own_weights"})
    config.to_file(tmp_path / "config.json")
    (tmp_path / "own_callback.py").write_text(CALLBACK)
    command = [ALLENNLP, "train", "config.json", "-s", "run", "--include-package", "own_callback"]
    subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True, timeout=300
    )

    workers = [load_weights(tmp_path / f"worker{rank}.th") for rank in range(2)]
    torch.testing.assert_close(*workers, atol=0, rtol=0)
    together = json.loads((tmp_path / "run/metrics.json").read_text())
    alone = evaluate_from_archive(tmp_path / "run/model.tar.gz", str(DEV))
    assert together["best_validation_questions"] == 7
    assert together["best_validation_best_f1"] == pytest.approx(alone["f1"], abs=1e-5)
    assert together["best_validation_loss"] == pytest.approx(alone["loss"], abs=1e-5)


TWO_MACHINES = """
import os, time, torch
from allennlp.training import TrainerCallback
from qanet_plugin.training import checkpointer

@TrainerCallback.register("own_clock")
class OwnClock(TrainerCallback):
    def on_batch(self, trainer, *arguments, is_training, **kwargs):
        rank, step = torch.distributed.get_rank(), trainer._total_batches_completed
        if is_training and step == 2 + rank:
            trainer._checkpointer._last_save_time = 0
        if is_training and step == 4 and os.environ["DIES"]:
            os._exit(1)
        if is_training:
            torch.save((torch.initial_seed(), trainer.model.state_dict()), f"worker{rank}.th")
"""


@pytest.mark.slow
def test_two_machines_save_at_one_step_recover_to_it_and_have_their_own_dropout(tmp_path):
    nodes = {"cuda_devices": [-1], "num_nodes": 2, "primary_port": find_open_port()}
    config = toy_config("bidaf", distributed=nodes, data_loader__batches_per_epoch=5)
    config.params["trainer"]["callbacks"].append({"type": "own_clock"})
    config.to_file(tmp_path / "config.json")
    (tmp_path / "own.py").write_text(TWO_MACHINES)

    def run(dies):
        command = f"{ALLENNLP} train config.json --recover --include-package own --node-rank"
        environment = os.environ | {"OMP_NUM_THREADS": "1", "DIES": dies}
        running = [
            subprocess.Popen(f"{command} {n} -s node{n}".split(), cwd=tmp_path, env=environment)
            for n in range(2)
        ]
        return [process.wait(300) for process in running]

    assert run(dies="yes") == [1, 1]
    saved = [[path.name for path in tmp_path.glob(f"node{n}/model_state*")] for n in range(2)]
    assert saved == [["model_state_e0_b2.th"]] * 2
    (tmp_path / "node1/model_state_e0_b2.th").unlink()  # As if it was killed a moment earlier.
    assert run(dies="") == [0, 0]
    seeds, weights = zip(*(load_weights(tmp_path / f"worker{n}.th") for n in range(2)), strict=True)
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    assert seeds[0] != seeds[1]
