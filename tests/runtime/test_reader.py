import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest

import qanet_plugin
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.tools.export.models import export
from qanet_reader import InputError, Reader
from qanet_reader.exported.loading import SHIPPED
from tests.support import FIXTURES, INPUTS, TINY_ARCHIVE, TRAIN, URANUS, probabilities, read_lines

PAIRS = [(example.question, example.contexts[0]) for example in read_examples(TRAIN)]
PAIRS += [("who found it", [URANUS * 12, "", "Tele-\nscope. \ufb01ne."]), ("Why " * 200, URANUS)]
PAIRS += [
    (line["question"], line["context"])
    for name in ("capitals", "hyphenation", "colour", "long-question", "line-breaks")
    for line in read_lines(INPUTS / f"{name}.jsonl")
]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    export(TINY_ARCHIVE, path := tmp_path_factory.mktemp("export") / "tiny.onnx")
    return path


def assert_alike(ours, theirs):
    assert [(p.answer, p.start, p.context_index, p.question_truncated) for p in ours] == [
        (p.answer, p.start, p.context_index, p.question_truncated) for p in theirs
    ]
    assert probabilities(ours) == pytest.approx(probabilities(theirs), abs=2e-3)


def test_the_models_inside_are_the_plugins(runtime):
    ours, theirs = (
        kind.load("qanet-distilled").answer_batch(PAIRS) for kind in (Reader, qanet_plugin.Reader)
    )
    assert_alike(ours, theirs)
    ours, theirs = runtime.answer_batch(PAIRS), qanet_plugin.Reader.load().answer_batch(PAIRS)
    assert sum(a.answer == b.answer for a, b in zip(ours, theirs, strict=True)) >= 0.9 * len(PAIRS)
    assert sum(path.stat().st_size for path in SHIPPED.values()) <= 56 * 2**20


def test_an_exported_file_answers_as_its_archive_does(tiny, reader):
    assert_alike(Reader.load(tiny).answer_batch(PAIRS), reader.answer_batch(PAIRS))


def test_it_gives_the_same_attention(tiny, reader):
    ours, theirs = (
        own.answer("When?", URANUS, attention=True).to_json() for own in (Reader.load(tiny), reader)
    )
    assert ours.keys() == theirs.keys()
    for key in ("passage_tokens", "token_offsets", "question_tokens"):
        assert ours[key] == theirs[key]
    key = "passage_question_attention"
    assert ours[key][3] == pytest.approx(theirs[key][3], abs=1e-3)


@pytest.mark.parametrize(
    "call",
    [
        lambda reader: reader.answer(" ", "x"),
        lambda reader: reader.answer("Who?", ["x", 3]),
        lambda reader: reader.answer("Who?", "x", top_k=0),
        lambda reader: reader.answer_batch([("Who?", "x"), "Who?"]),
        lambda reader: reader.answer_batch([], batch_size=0),
    ],
)
def test_it_gives_the_same_errors(runtime, reader, call):
    with pytest.raises(InputError) as ours:
        call(runtime)
    with pytest.raises(qanet_plugin.InputError) as theirs:
        call(reader)
    assert str(ours.value) == str(theirs.value)


def test_an_empty_context_has_no_answer(runtime):
    for context in ("", " \n", []):
        assert runtime.answer("Who?", context).candidates == ()


def test_threads_and_batch_mates_change_no_answer(runtime):
    with ThreadPoolExecutor(8) as pool:
        alone = list(pool.map(lambda pair: runtime.answer(*pair), PAIRS))
    assert_alike(runtime.answer_batch(PAIRS * 3, batch_size=7), alone * 3)


def test_settings_are_used_or_refused(tiny):
    declined = read_lines(FIXTURES / "questions.jsonl")[1]
    for overrides in ({"model.threshold": 1}, {"model.always_answer": True}):
        assert Reader.load(tiny, overrides=overrides).answer(declined["question"], URANUS).answer
    for options in (
        {"overrides": {"model.threshold": 2}},
        {"overrides": {"model.precision": "bf16"}},
        {"threads": 0},
    ):
        with pytest.raises(InputError):
            Reader.load(tiny, **options)


def test_files_that_it_cannot_use_are_named(tiny, tmp_path):
    old = gzip.decompress((FIXTURES / "archives/finetuned.onnx.gz").read_bytes())
    (tmp_path / "old.onnx").write_bytes(old)
    (tmp_path / "cut.onnx").write_bytes(tiny.read_bytes()[:5000])
    graph = onnx.load(tiny)
    entry = next(entry for entry in graph.metadata_props if entry.key == "qanet.settings")
    entry.value = json.dumps(json.loads(entry.value) | {"format": 99})
    onnx.save(graph, tmp_path / "new.onnx")
    for path, cause in {
        tmp_path / "old.onnx": "on its archive again",
        tmp_path / "cut.onnx": "damaged",
        tmp_path / "new.onnx": "format 99",
        tmp_path / "gone.onnx": "no such file",
        TINY_ARCHIVE: "export-onnx",
    }.items():
        with pytest.raises(InputError, match=f"{path.name}: .*{cause}"):
            Reader.load(path)
