"""Every way in gives the same answer, probability and decision for the same text."""

import json

import pytest
from fastapi.testclient import TestClient

import qanet_plugin
import qanet_reader
from qanet_reader.cli import main
from qanet_reader.server.app import make_app
from tests.support import URANUS, flat, read_lines, write_lines

QUESTIONS = ["When was Uranus discovered?", "When was Pluto discovered?", "who discovered uranus"]


@pytest.mark.parametrize(
    ("name", "tolerance"), [("qanet-distilled", 2e-3), ("qanet-verified", 0.06)]
)
def test_all_give_the_same(name, tolerance, tmp_path, allennlp):
    """The runtime's verifier rounds its activations to 8 bits, and the plugin's does not."""
    data = write_lines(tmp_path / "data", [flat(n, q, URANUS) for n, q in enumerate(QUESTIONS)])
    (folder := tmp_path / "folder").mkdir()
    (folder / "1.txt").write_text(URANUS)
    allennlp("evaluate", name, data, "--predictions-output-file", tmp_path / "allennlp evaluate")
    allennlp("predict", name, data, "--output-file", tmp_path / "allennlp predict")
    main(["predict", str(data), "--model", name, "--output-file", str(tmp_path / "qanet predict")])
    results = {path.name: read_lines(path) for path in tmp_path.glob("* *")}
    for package in (qanet_plugin, qanet_reader):
        reader, way = package.Reader.load(name), package.__name__
        documents = qanet_reader.Folder(reader, folder)
        client = TestClient(make_app(reader, documents, ["*"]))
        results[way] = [reader.answer(q, URANUS).to_json() for q in QUESTIONS]
        results[f"{way}, folder"] = [documents.answer(q) for q in QUESTIONS]
        for text in ({"context": URANUS}, {}):
            bodies = (json.dumps({"question": q, **text}) for q in QUESTIONS)
            results[f"{way}, server, {[*text]}"] = [
                client.post("/answer", content=body).json() for body in bodies
            ]

    assert len(results) == 11
    for way, lines in results.items():
        assert [line["answer"] for line in lines] == ["1781", "", "William Herschel"], way
        for line, expected in zip(lines, results["qanet_reader"], strict=True):
            for key in ("start", "end", "score", "no_answer_probability"):
                assert line[key] == pytest.approx(expected[key], abs=tolerance), way
