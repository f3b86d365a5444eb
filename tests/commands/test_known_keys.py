import json

import pytest
from allennlp.common import Params

from qanet_plugin import InputError, Reader
from qanet_plugin.archives.known_keys import check_keys
from tests.support import DEV, ROOT, TINY_ARCHIVE

CONFIGS = ROOT / "training_configs"


@pytest.mark.parametrize(
    "path",
    sorted([*CONFIGS.glob("*.jsonnet"), *ROOT.glob("recipes/*.jsonnet")]),
    ids=lambda path: path.stem,
)
def test_a_shipped_config_has_only_known_keys_and_each_part_is_checked(path):
    config = Params.from_file(path).params
    check_keys(config)
    for part in ("model", "trainer", "dataset_reader"):
        with pytest.raises(InputError, match=f'no setting "{part}.xyzzy"'):
            check_keys(config | {part: config[part] | {"xyzzy": 1}})


@pytest.mark.parametrize(
    ("config", "key", "nearest"),
    [
        ("qanet", "trainer.num_epoch", "trainer.num_epochs"),
        ("qanet", "trainer.patiense", "trainer.patience"),
        ("qanet", "trainer.optimizer.beta", "trainer.optimizer.betas"),
        ("qanet", "dataset_reader.twinrate", "dataset_reader.twin_rate"),
        ("qanet", "model.model_encoder.num_block", "model.model_encoder.num_blocks"),
        ("qanet", "model.match_feature", "model.match_features"),
        ("qanet", "trainr.num_epochs", "trainer"),
        ("qanet", "pytorch_sead", "pytorch_seed"),
        ("qanet_distributed", "distributed.num_node", "distributed.num_nodes"),
        ("finetune", "model.word_vector", "model.word_vectors"),
    ],
)
def test_an_unknown_key_is_refused_before_any_data_is_read(
    allennlp, tmp_path, config, key, nearest
):
    changes = json.dumps({key: 1, "train_data_path": "missing.json"})
    with pytest.raises(SystemExit, match=f'no setting .* The nearest is "{nearest}".$'):
        allennlp("train", CONFIGS / f"{config}.jsonnet", "-s", tmp_path / "run", "-o", changes)
    assert not (tmp_path / "run").exists()


def test_an_archives_overrides_are_checked_too(allennlp):
    with pytest.raises(SystemExit, match=r'nearest is "model\.threshold"'):
        allennlp("evaluate", TINY_ARCHIVE, DEV, "-o", '{"model.treshold": 0.5}')
    with pytest.raises(InputError, match=r"model\.threshold must be a number, not '0\.5'"):
        Reader.load(TINY_ARCHIVE, overrides={"model.threshold": "0.5"})
