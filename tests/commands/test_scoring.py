import json
import os
from pathlib import Path

import pytest

from tests.support import INPUTS, flat, write_lines

# A folder with squad2/dev-v2.0.json, and published predictions with their scores in scored/.
REAL = Path(os.environ.get("QANET_REAL_DATA", "unset"))
OFFICIAL_NAMES = {
    "exact": "em",
    "f1": "f1",
    "total": "questions",
    "HasAns_exact": "has_answer_em",
    "HasAns_f1": "has_answer_f1",
    "NoAns_exact": "no_answer_accuracy",
    "AvNA": "avna",
}


@pytest.fixture
def data(tmp_path):
    return write_lines(
        tmp_path / "data.jsonl", [flat(7, "Q?", "big cat", "big cat"), flat(8, "Q?", "dog")]
    )


def test_an_export_scores_the_same_as_our_lines(tmp_path, data, allennlp):
    lines = [
        {"id": 8, "answer": "", "no_answer_probability": 0.9, "candidates": [{"answer": "dog"}]},
        {"id": 7, "answer": "cat", "no_answer_probability": 0.2, "candidates": [{"answer": "cat"}]},
    ]
    path = write_lines(tmp_path / "lines.jsonl", lines)
    ours = json.loads(allennlp("squad-score", data, path, "--export", tmp_path / "new"))
    assert (ours["em"], ours["f1"]) == pytest.approx((50, 100 * (1 + 2 / 3) / 2))
    assert json.loads((tmp_path / "new/na_prob.json").read_text()) == {"7": 0.2, "8": 0.9}
    assert json.loads((tmp_path / "new/predictions.json").read_text()) == {"7": "cat", "8": ""}
    official = json.loads(allennlp("squad-score", data, tmp_path / "new/predictions.json"))
    assert official == {name: value for name, value in ours.items() if not name.startswith("best")}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([{"7": "cat"}], '1 of the 2 questions have no prediction; the first is "8"'),
        ([{"7": "cat", "8": 0.5}], '"8" must be a string'),
        ([{"id": 7, "answer": ""}, {"id": 7, "answer": ""}], 'line 2: duplicate id "7"'),
        ([{"id": 7, "answer": ""}, {"id": 8}], 'line 2: the key "answer" is missing'),
    ],
)
def test_bad_predictions_are_named(tmp_path, data, allennlp, values, message):
    with pytest.raises(SystemExit, match=f"bad.json.*{message}"):
        allennlp("squad-score", data, write_lines(tmp_path / "bad.json", values))


@pytest.mark.skipif(not REAL.exists(), reason="QANET_REAL_DATA is not set")
@pytest.mark.parametrize("system", ["bert.json", "bidaf-elmo.json", "nlnet.json"])
def test_published_systems_get_the_official_scripts_scores(system, allennlp):
    expected = json.loads((REAL / "scored/expected.json").read_text())[system]
    found = json.loads(
        allennlp("squad-score", REAL / "squad2/dev-v2.0.json", REAL / "scored" / system)
    )
    assert found == pytest.approx(
        {ours: expected[name] for name, ours in OFFICIAL_NAMES.items()}, abs=1e-6
    )


def test_prediction_text_records_are_scored(allennlp):
    files = (INPUTS / "hf-predictions-gold.jsonl", INPUTS / "hf-predictions.json")
    assert json.loads(allennlp("squad-score", *files))["em"] == 100


def test_the_exported_table_holds_no_formula_and_scores_the_same(tmp_path, data, allennlp):
    path = write_lines(tmp_path / "answers", [{"7": '=big "cat"', "8": "-40"}])
    scores = allennlp("squad-score", data, path, "--export", tmp_path)
    table = (tmp_path / "predictions.csv").read_text()
    assert table == 'Id,Predicted\n7,"\'=big ""cat"""\n8,-40\n'
    assert allennlp("squad-score", data, tmp_path / "predictions.csv") == scores
