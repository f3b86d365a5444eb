import json
import shutil

import pytest
from allennlp.models import load_archive

from qanet_plugin import Reader
from qanet_plugin.data.augment.twins import make_twins
from qanet_plugin.data.formats.squad import read_examples
from tests.support import DEV, TINY_ARCHIVE, TRAIN, flat, write_lines


def test_tuning_writes_a_new_archive_and_leaves_the_original(tmp_path, allennlp):
    original, new = shutil.copy(TINY_ARCHIVE, tmp_path / "old.tar.gz"), tmp_path / "new.tar.gz"
    before = json.loads(allennlp("evaluate", original, DEV))
    printed = json.loads(allennlp("squad-tune", original, DEV, "--output-file", new))
    assert json.loads(allennlp("evaluate", new, DEV))["f1"] == printed["f1"] >= before["f1"]
    assert load_archive(new).model.threshold == printed["threshold"]
    with pytest.raises(SystemExit, match="one of the inputs"):
        allennlp("squad-tune", original, DEV, "--output-file", original)
    assert original.read_bytes() == TINY_ARCHIVE.read_bytes()


@pytest.mark.parametrize("wanted", [0.8, 80])
def test_tuning_for_precision_answers_as_many_as_that_allows(tmp_path, allennlp, wanted):
    new = tmp_path / "new.tar.gz"
    result = json.loads(
        allennlp("squad-tune", TINY_ARCHIVE, TRAIN, "--output-file", new, "--precision", wanted)
    )
    # The model knows the 20 answers, so 5 of the 10 unanswerable questions may be answered too.
    assert (result["answered"], result["precision"]) == (25, 80)
    assert json.loads(allennlp("evaluate", new, TRAIN))["avna"] == pytest.approx(100 * 25 / 30)


def test_a_chosen_threshold_is_stored(tmp_path, allennlp):
    new = tmp_path / "new.tar.gz"
    allennlp("squad-tune", TINY_ARCHIVE, TRAIN, "--output-file", new, "--threshold", "1")
    assert json.loads(allennlp("evaluate", new, TRAIN))["avna"] == pytest.approx(100 * 20 / 30)


def test_the_probe_counts_declined_twins_of_rightly_answered_questions(allennlp, reader):
    twins = make_twins(read_examples(TRAIN), rate=1, seed=0, held_out=True)
    declined = sum(not reader.answer(t.example.question, t.example.contexts).answer for t in twins)
    result = json.loads(allennlp("squad-probe", TINY_ARCHIVE, TRAIN))
    assert result.pop("all") == {
        "pairs": len(twins),
        "answered_rightly": len(twins),
        "twin_declined": declined,
        "rate": pytest.approx(100 * declined / len(twins)),
    }
    assert sum(kind["pairs"] for kind in result.values()) == len(twins)


def test_calibration_makes_probabilities_match_frequencies_and_keeps_decisions(tmp_path, allennlp):
    # The dev questions are new to the model, so it is too sure of itself.
    files = [json.loads(path.read_text())["data"] for path in (TRAIN, DEV)]
    data, new = tmp_path / "data.json", tmp_path / "new.tar.gz"
    data.write_text(json.dumps({"data": files[0] + files[1]}))
    plain = json.loads(allennlp("squad-tune", TINY_ARCHIVE, data, "--output-file", new))
    allennlp("squad-tune", TINY_ARCHIVE, data, "--output-file", new, "--calibrate")
    assert json.loads(allennlp("evaluate", new, data))["f1"] == plain["f1"]
    examples = read_examples(data)
    found = Reader.load(new).answer_batch((e.question, e.contexts) for e in examples)
    unanswerable = sum(not example.answers for example in examples)
    assert sum(p.no_answer_probability for p in found) == pytest.approx(unanswerable, abs=0.05)
    assert load_archive(new).model.calibration[0] < 1


def test_calibration_needs_both_kinds_of_question(tmp_path, allennlp):
    data = write_lines(tmp_path / "data", [flat(1, "When?", "In 1781.", "1781")])
    with pytest.raises(SystemExit, match="both answerable and unanswerable"):
        allennlp("squad-tune", TINY_ARCHIVE, data, "--output-file", tmp_path / "n", "--calibrate")
