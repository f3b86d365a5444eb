import pytest

import qanet_reader
from qanet_plugin import Reader
from qanet_plugin.data.formats.squad import read_examples
from tests.support import FIXTURES, TINY_ARCHIVE, TRAIN, URANUS, on_both_readers, read_lines, train

onnx = pytest.importorskip("onnx")

PAIRS = [(example.question, example.contexts[0]) for example in read_examples(TRAIN)]


@pytest.mark.parametrize("name", ["qanet", "qanet_no_char", "qanet_small", "bidaf_char"])
def test_the_graph_gives_pytorchs_result_for_any_batch_size_and_length(
    name, trained, tmp_path, allennlp
):
    allennlp("export-onnx", trained(name), tmp_path / "model.onnx")
    plain, exported = (
        Reader.load(trained(name)),
        qanet_reader.Reader.load(tmp_path / "model.onnx"),
    )
    for pairs in (PAIRS, PAIRS[:1], [("Why", "x")], [("Who?", URANUS * 12)]):
        for found, expected in zip(
            exported.answer_batch(pairs), plain.answer_batch(pairs), strict=True
        ):
            assert found.no_answer_probability == pytest.approx(
                expected.no_answer_probability, abs=1e-4
            )
            assert found.candidates[0].score == pytest.approx(
                expected.candidates[0].score, rel=1e-3
            )


def test_an_int8_graph_answers(tmp_path, allennlp):
    allennlp("export-onnx", TINY_ARCHIVE, tmp_path / "model.onnx", "--int8")
    pairs = [
        (line["question"], line["context"]) for line in read_lines(FIXTURES / "questions.jsonl")
    ]
    found = qanet_reader.Reader.load(tmp_path / "model.onnx").answer_batch(pairs)
    assert [prediction.answer for prediction in found] == ["1781", ""]


def test_a_transformer_verifier_is_refused_and_not_left_out(trained, tmp_path, allennlp):
    with pytest.raises(SystemExit, match="without a transformer verifier"):
        allennlp("export-onnx", trained("qanet_verifier"), tmp_path / "model.onnx")


def test_a_portable_graph_has_standard_operators_and_the_same_answers(tmp_path, allennlp):
    domains, scores = [], []
    for options in ([], ["--portable"]):
        allennlp("export-onnx", TINY_ARCHIVE, tmp_path / "model.onnx", *options)
        domains.append({node.domain for node in onnx.load(tmp_path / "model.onnx").graph.node})
        found = qanet_reader.Reader.load(tmp_path / "model.onnx").answer_batch(PAIRS)
        scores.append([prediction.score for prediction in found])
    assert domains == [{"", "com.microsoft"}, {""}]
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)


def test_a_tokenizer_that_the_runtime_lacks_is_refused(tmp_path, allennlp):
    archive = train("bidaf", tmp_path / "run", **on_both_readers(tokenizer="whitespace"))
    with pytest.raises(SystemExit, match="no other tokenizer than squad_v2"):
        allennlp("export-onnx", archive, tmp_path / "model.onnx")
    assert not (tmp_path / "model.onnx").exists()
