import json
import sys

from qanet_plugin.data.formats.squad import read_examples
from recipes import verifier_data
from tests.support import TRAIN


def write_articles(path, kind):
    """Forty articles of one paragraph, which ends by naming it. Some are one-sided."""
    paragraphs = [p for a in json.loads(TRAIN.read_text())["data"] for p in a["paragraphs"]]
    articles = []
    for number, paragraph in enumerate((paragraphs * 40)[:40]):
        own = {
            "context": f"{paragraph['context']} See {kind} {number}.",
            "qas": [
                qa | {"id": f"{number}-{qa['id']}", "question": f"{qa['question']} {kind} {number}"}
                for qa in paragraph["qas"]
                if qa["answers"] or number % 4
            ],
        }
        articles.append({"title": f"{kind} {number} > Notes", "paragraphs": [own]})
    path.write_text(json.dumps({"data": articles}))


def test_what_is_held_out_is_not_trained_on(tmp_path, monkeypatch):
    (tmp_path / "train").mkdir()
    write_articles(tmp_path / "train-v2.0.json", "article")
    write_articles(tmp_path / "train/manuals.json", "manual")
    monkeypatch.setenv("SQUAD_DIR", str(tmp_path))
    monkeypatch.setenv("MORE_DIR", str(tmp_path))
    monkeypatch.setattr(verifier_data, "SHARES", {"manuals": 2.0})
    monkeypatch.setattr(sys, "argv", ["verifier_data", str(tmp_path)])
    verifier_data.main()

    train, decision, calibration = (
        read_examples(tmp_path / f"{name}.jsonl") for name in ("train", "decision", "calibration")
    )
    trained = {context for own in train for context in own.contexts}
    squad = {own.contexts[0] for own in calibration}
    assert squad
    assert not trained & squad
    assert not trained & {own.contexts[0] for own in decision if own.answers}
    assert {bool(own.answers) for own in decision} == {True, False}
    assert any(own.headings for own in train)
    for own in train + decision + calibration:
        assert all(own.contexts[0].startswith(*answer) for answer in own.answers)
