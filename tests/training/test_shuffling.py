import pytest

from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.models.window_model import WindowModel
from tests.support import TRAIN, toy_config

IN_ORDER = [example.id for example in read_examples(TRAIN)]


@pytest.mark.parametrize(
    ("settings", "is_shuffled"),
    [
        ({"dataset_reader__training": False}, True),
        ({"dataset_reader__training": False, "trainer__type": "gradient_descent"}, True),
        ({"dataset_reader__training": False, "data_loader__shuffle": False}, False),
        ({"data_loader__shuffle": False}, False),
    ],
)
def test_training_data_is_shuffled_unless_the_config_says_otherwise(
    settings, is_shuffled, tmp_path, allennlp, monkeypatch
):
    seen, loss = [], WindowModel.training_loss
    monkeypatch.setattr(
        WindowModel,
        "training_loss",
        lambda m, batch: seen.extend(batch.to_json()) or loss(m, batch),
    )
    toy_config("bidaf", **settings).to_file(tmp_path / "config.json")
    allennlp("train", tmp_path / "config.json", "-s", tmp_path / "run")
    assert set(seen) == set(IN_ORDER)
    assert (list(dict.fromkeys(seen)) != IN_ORDER) == is_shuffled
