import json
import os
import subprocess

import pytest
import torch
from allennlp.commands.evaluate import evaluate_from_archive
from allennlp.common import Params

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
    for name in ("best_f1", "best_threshold", "loss"):
        assert together[f"best_validation_{name}"] == pytest.approx(alone[name], abs=1e-5)
