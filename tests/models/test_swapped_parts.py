"""AllenNLP's own parts, and a user's, in the place of ours."""

import json
import os
import shutil
import subprocess

import pytest
import spacy
import torch
from allennlp.commands.evaluate import evaluate_from_archive
from allennlp.common import cached_transformers
from allennlp.data import DatasetReader, Vocabulary
from allennlp.data.fields import SequenceLabelField
from allennlp.models import load_archive
from allennlp.modules import Embedding, TokenEmbedder
from allennlp.modules.seq2seq_encoders import LstmSeq2SeqEncoder
from allennlp.nn.util import get_text_field_mask

from benchmarks.run import peer_environment
from qanet_plugin import Feature, InputError, Offsets, Reader, SquadV2Reader
from qanet_plugin.data.formats.squad import read_examples
from tests.support import (
    ALLENNLP,
    DEV,
    EMBEDDERS,
    STOCK_LOADERS,
    TINY_ARCHIVE,
    TRAIN,
    URANUS,
    build_trainer,
    contextual,
    on_both_readers,
    probabilities,
    toy_config,
    train,
)

PAIRS = [(example.question, example.contexts[0]) for example in read_examples(DEV)]
WHEN = "When was Uranus discovered?"


@TokenEmbedder.register("test_bilstm")
class BiLstmEmbedder(Embedding):
    def __init__(self, vocab: Vocabulary):
        super().__init__(8, vocab=vocab)
        self.lstm = LstmSeq2SeqEncoder(8, 4, bidirectional=True)

    def forward(self, tokens):
        return self.lstm(super().forward(tokens), get_text_field_mask({"": {"": tokens}}))


@DatasetReader.register("test_marking")
class MarkingReader(SquadV2Reader):
    def text_to_instance(self, question, context):
        instance = super().text_to_instance(question, context)
        marks = [int(token.text.isdigit()) for token in instance["passage"]]
        instance.add_field("is_number", SequenceLabelField(marks, instance["passage"]))
        return instance


@Feature.register("test_marks")
class Marks(Feature):
    reads_fields = ("is_number",)

    def __init__(self, encoded_width: int):
        super().__init__()
        self.vector = torch.nn.Parameter(torch.randn(encoded_width))

    def forward(self, inputs, embedded):
        return Offsets(passage=inputs.fields["is_number"].unsqueeze(2) * self.vector)


def assert_works(archive):
    """It scores as in training under either loader, and an answer is its own and in its text."""
    expected = json.loads(archive.with_name("metrics.json").read_text())["best_validation_best_f1"]
    ours, stock = (
        evaluate_from_archive(archive, str(DEV), cmd_overrides=overrides, batch_size=7)
        for overrides in ({"model.windows_per_pass": 3}, STOCK_LOADERS)
    )
    assert ours == pytest.approx(stock, abs=1e-4)
    assert ours["f1"] == pytest.approx(expected)
    reader, pairs = Reader.load(archive), [*PAIRS, (WHEN, "Café  ünd. " + URANUS * 9)]
    together = reader.answer_batch(pairs, top_k=20)
    alone = [reader.answer(*pair) for pair in pairs]
    assert probabilities(together) == pytest.approx(probabilities(alone), abs=1e-4)
    for (_, context), found in zip(pairs, together, strict=True):
        for span in found.candidates:
            assert context[span.start : span.end] == span.answer == span.answer.strip() != ""


@pytest.mark.parametrize("loaders", [{}, STOCK_LOADERS], ids=["our loader", "stock loader"])
def test_a_contextual_embedder_gets_the_texts_in_their_order(tmp_path, loaders):
    settings = {f"{EMBEDDERS}__tokens": {"type": "test_bilstm"}, **loaders}
    trainer, seen = build_trainer("qanet", tmp_path / "a", **settings), []
    embedder = trainer.model.network.words.embedder.token_embedder_tokens
    embedder.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[0].tolist()))
    for batch in trainer.data_loader:
        trainer.model(**batch)
    words = trainer.model.vocab.get_index_to_token_vocabulary("tokens")
    examples = read_examples(TRAIN)
    texts = {e.question for e in examples} | {f"@@NO_ANSWER@@{e.contexts[0]}" for e in examples}
    assert {"".join(words[i] for i in row if i).lower() for row in seen} == {
        "".join(text.lower().split()) for text in texts
    }
    assert_works(train("qanet_small", tmp_path / "b", **settings))


@pytest.mark.parametrize("learns", [False, True], ids=["frozen", "trained"])
def test_a_transformer_trains_into_an_archive_that_needs_no_other_file(
    tmp_path, transformer, learns, allennlp
):
    archive = train(
        "qanet_contextual", tmp_path / "run", **contextual(transformer, train_parameters=learns)
    )
    before = cached_transformers.get(transformer, False).encoder.layer[0].output.dense.weight
    shutil.rmtree(transformer)
    cached_transformers._clear_caches()
    weights = load_archive(archive).model.state_dict()
    (after,) = (w for name, w in weights.items() if name.endswith("0.output.dense.weight"))
    assert torch.equal(before, after) != learns
    assert_works(archive)

    both = tmp_path / "both.tar.gz"
    allennlp("squad-ensemble", archive, TINY_ARCHIVE, "--data", DEV, "--output-file", both)
    singles = [Reader.load(path).answer(WHEN, URANUS) for path in (archive, TINY_ARCHIVE)]
    assert Reader.load(both).answer(WHEN, URANUS).no_answer_probability == pytest.approx(
        sum(found.no_answer_probability for found in singles) / 2, abs=1e-5
    )
    with pytest.raises(SystemExit, match="indexers work word by word"):
        allennlp("export-onnx", archive, tmp_path / "graph")


def test_a_transformer_works_beside_word_vectors_with_word_dropout(tmp_path, transformer):
    assert_works(train("qanet_small", tmp_path / "run", **contextual(transformer)))


def test_word_dropout_without_words_is_refused(tmp_path, transformer):
    with pytest.raises(InputError, match="Set word_dropout to 0"):
        train(
            "qanet_contextual", tmp_path / "run", model__word_dropout=0.1, **contextual(transformer)
        )


@pytest.mark.parametrize(
    "name", ["whitespace", "letters_digits", "character", "squad_v2", "pretrained_transformer"]
)
def test_any_tokenizer_gives_offsets_that_slice_back(tmp_path, transformer, name):
    settings = {
        "character": {"lowercase_characters": True, "end_tokens": ["</s>"]},
        "pretrained_transformer": {"model_name": transformer},
    }
    tokenizer = {"type": name, **settings.get(name, {})}
    archive = train("bidaf", tmp_path / "run", **on_both_readers(tokenizer=tokenizer))
    shutil.rmtree(transformer)
    assert_works(archive)
    reader = load_archive(archive).dataset_reader
    for window in reader.read_all(TRAIN).windows:
        if window.label > (0, 0):
            first, last = (window.passage.offsets[token - 1] for token in window.label)
            assert window.example.gold_texts[0] in window.example.contexts[0][first[0] : last[1]]


def test_members_with_different_tokenizers_are_refused(tmp_path, allennlp):
    other = train("bidaf", tmp_path / "run", **on_both_readers(tokenizer="whitespace"))
    with pytest.raises(SystemExit, match=r"trained with the tokenizer .*whitespace"):
        allennlp(
            "squad-ensemble", TINY_ARCHIVE, other, "--data", DEV, "--output-file", tmp_path / "new"
        )


def tagged(tag):
    return on_both_readers(
        token_indexers__tags={
            "type": "single_id",
            "feature_name": tag,
            "namespace": "kinds",
            "default_value": "",
        }
    ) | {
        f"{EMBEDDERS}__tags": {"type": "embedding", "embedding_dim": 4, "vocab_namespace": "kinds"}
    }


@pytest.mark.parametrize("tag", ["tag_", "ent_type_"])
def test_tags_from_a_spacy_pipeline_reach_the_model_each_in_its_place(tmp_path, tag):
    # Only a "Uranus" that follows "discovered" is tagged.
    english, pattern = spacy.blank("en"), [{"TEXT": "discovered"}, {"TEXT": "Uranus"}]
    english.add_pipe("attribute_ruler").add([pattern], {"TAG": "FOUND"}, index=1)
    english.add_pipe("entity_ruler").add_patterns([{"label": "FOUND", "pattern": pattern}])
    english.to_disk(tmp_path / "pipeline")
    tokenizer = {"type": "spacy", "language": str(tmp_path / "pipeline"), "ner": True}
    archive = train(
        "qanet_small", tmp_path / "run", **tagged(tag), **on_both_readers(tokenizer=tokenizer)
    )
    assert_works(archive)

    loaded, seen = load_archive(archive), []
    embedder = loaded.model.network.words.embedder.token_embedder_tags
    embedder.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0].tolist()))
    example = read_examples(TRAIN)[0]
    loaded.model.eval().predict(loaded.dataset_reader.batch([example]))
    found = loaded.model.vocab.get_token_to_index_vocabulary("kinds")["FOUND"]
    question, passage = seen
    assert (example.question, found in question, passage[4]) == (WHEN, False, found)


@pytest.mark.parametrize("loaders", [{}, STOCK_LOADERS], ids=["our loader", "stock loader"])
def test_a_tag_that_the_tokenizer_does_not_give_is_refused(tmp_path, loaders):
    with pytest.raises(InputError, match='"tags" reads tag_, and no token has one'):
        build_trainer("bidaf", tmp_path, **tagged("tag_"), **loaders)


def test_an_indexer_that_adds_tokens_is_refused(tmp_path):
    adding = on_both_readers(token_indexers__tokens={"type": "single_id", "start_tokens": ["<s>"]})
    with pytest.raises(InputError, match="one vector for each token"):
        train("bidaf", tmp_path, **adding)


def test_a_field_that_a_reader_adds_reaches_a_feature_in_every_window(tmp_path):
    archive = train(
        "qanet_small",
        tmp_path,
        model__features=["test_marks"],
        **on_both_readers(type="test_marking"),
    )
    assert_works(archive)
    reader, seen = Reader.load(archive, overrides={"model.windows_per_pass": 1}), []
    feature = reader._predictor.model.network.marks
    feature.register_forward_pre_hook(lambda _, a: seen.append(a[0].fields["is_number"][0]))
    found = reader.answer(WHEN, ["", "a " * 499 + "7"], always_answer=True)
    assert [row.nonzero().flatten().tolist() for row in seen] == [[], [], [200]]
    assert found.context_index == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (on_both_readers(type="test_marking"), 'field "is_number", and no part of the model reads'),
        ({"model__features": ["test_marks"]}, 'field "is_number", which the dataset reader lacks'),
    ],
)
def test_a_field_that_only_one_side_knows_is_refused(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        train("bidaf", tmp_path, **settings)


def test_the_model_reads_an_instances_own_tokens():
    archive = load_archive(TINY_ARCHIVE)
    reader, model = archive.validation_dataset_reader, archive.model.eval()
    instance = reader.text_to_instance("Who discovered Uranus?", URANUS)
    instance.fields["question"] = reader.text_to_instance(WHEN, URANUS)["question"]
    reader.apply_token_indexers(instance)
    assert model.forward_on_instance(instance)["best_span_str"] == "1781"


@pytest.mark.parametrize("loader", [{"type": "squad_v2"}, {"batch_size": 4}], ids=["ours", "stock"])
@pytest.mark.slow
def test_the_reader_of_allennlp_models_is_refused_in_one_line(tmp_path, loader):
    environment = os.environ | peer_environment(tmp_path)
    if not os.path.isdir(environment["PYTHONPATH"]):
        pytest.skip("allennlp-models is not installed")
    theirs = {"type": "squad2", "tokenizer": {"type": "letters_digits"}}
    config = toy_config(
        "bidaf",
        dataset_reader=theirs,
        train_data_path=str(TRAIN),
        validation_data_path=None,
        data_loader=loader,
    )
    config.to_file(tmp_path / "config.json")
    command = [ALLENNLP, "train", "config.json", "-s", "run"]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "Traceback" not in result.stderr
    assert 'Set dataset_reader.type to "squad_v2"' in result.stderr.splitlines()[-1]
