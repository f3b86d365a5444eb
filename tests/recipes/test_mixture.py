import shutil
import sys
from collections import Counter

from qanet_plugin.data.formats.squad import read_examples
from recipes import mixture, sources, teacher_questions
from tests.support import TINY_ARCHIVE, TRAIN


def test_the_shipped_models_data_is_made_labelled_and_mixed(tmp_path, monkeypatch, allennlp):
    (tmp_path / "train").mkdir()
    shutil.copy(TRAIN, tmp_path / "train/qamr.json")
    monkeypatch.setenv("MORE_DIR", str(tmp_path))
    monkeypatch.setattr(sources, "OTHER_SETS", ("qamr",))
    monkeypatch.setattr(sources, "_QAMR", 6)
    monkeypatch.setattr(teacher_questions, "_CHANGED", 15)
    monkeypatch.setattr(teacher_questions, "_FIRST_CHANGED", 0)

    def run(step):
        monkeypatch.setattr(sys, "argv", ["step", str(tmp_path)])
        step.main()

    run(teacher_questions)
    shutil.copy(tmp_path / "changed.jsonl", tmp_path / "made.jsonl")
    for name in ("changed", "made"):
        files = ["--output-file", tmp_path / "scores.db"]
        files += ["--labelled-file", tmp_path / f"{name}-labelled.jsonl"]
        allennlp("squad-teach", TINY_ARCHIVE, tmp_path / f"{name}.jsonl", *files)
    run(mixture)

    mixed = read_examples(tmp_path / "mixture.jsonl")
    parts, squad = Counter(own.id.rsplit("-", 2)[0] for own in mixed), len(read_examples(TRAIN))
    assert (parts["squad"], parts["taught-squad"]) == (squad, 3 * squad)
    assert (parts["others"], parts["taught-others"]) == (2 * 6, 4 * 6)
    assert parts["changed"] == parts["made"] > 0
    labels = read_examples(tmp_path / "labels.jsonl")
    later = Counter(own.id.rsplit("-", 2)[0] for own in labels)
    assert (later["squad"], later["others"], later["made"]) == (squad, 6, 0)
    for own in (*mixed, *labels):
        assert all(own.contexts[0].startswith(text, at) for text, at in own.answers)
