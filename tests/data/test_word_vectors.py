import gzip
import zipfile
from pathlib import Path

import numpy as np
import pytest
import spacy
import torch
from allennlp.data import Token, Vocabulary

from qanet_plugin import InputError
from qanet_plugin.data.formats import vectors
from qanet_plugin.data.formats.vectors import first_words, load_vectors
from qanet_plugin.data.indexers import CasedWordIndexer
from qanet_plugin.models.from_files import WordVectorsFromFile
from tests.support import build_trainer

GLOVE = "the 1 2\n. . . 3 4\nApple 5 6\napple 7 8\nat name@domain.com 9 10\nthe 0 0\nzoo 11 12\n"


@pytest.fixture
def glove(tmp_path):
    (tmp_path / "glove.txt").write_text(GLOVE)
    return str(tmp_path / "glove.txt")


def vocabulary(*words):
    return Vocabulary(tokens_to_add={"tokens": list(words)})


def test_entries_with_spaces_and_the_lower_case_fallback(glove):
    table, found = load_vectors(glove, ["The", "Apple", "APPLE", ". . .", "at", "."], 2)
    assert table.tolist() == [[1, 2], [5, 6], [7, 8], [3, 4], [0, 0], [0, 0]]
    assert found.tolist() == [True] * 4 + [False] * 2


def test_gzip_zip_and_word2vec_files_read_alike(tmp_path):
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(GLOVE.encode()))
    (tmp_path / "a.vec").write_bytes(("\ufeff7 2\r\n" + GLOVE.replace("\n", " \r\n")).encode())
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("glove.txt", GLOVE)
    for name in ("a.txt.gz", "a.vec", "a.zip"):
        assert load_vectors(str(tmp_path / name), ["the", "zoo"], 2)[0].tolist() == [
            [1, 2],
            [11, 12],
        ]


def test_a_spacy_package_is_read_by_folder_or_by_name(tmp_path, monkeypatch):
    english = spacy.blank("en")
    english.vocab.set_vector("the", np.array([1, 2], dtype="f"))
    english.vocab.set_vector("zoo", np.array([3, 4], dtype="f"))
    package = tmp_path / "toy_vectors"
    package.mkdir()
    (package / "__init__.py").touch()
    english.to_disk(package / "toy_vectors-1.0")
    monkeypatch.syspath_prepend(tmp_path)
    for source in (str(package), "toy_vectors"):
        assert first_words(source, 1) == ["the"]
        assert load_vectors(source, ["Zoo"], 2)[0].tolist() == [[3, 4]]
    with pytest.raises(InputError, match="has 2 numbers, but embedding_dim is 300"):
        load_vectors("toy_vectors", ["zoo"], 300)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 1 2 3\n", "line 1: the vector has 3 numbers, but embedding_dim is 2"),
        ("a 1\n", "line 1: the vector has 1 numbers"),
        ("b 1 2\na 1\n", "line 2: the vector has 1 numbers"),
        ("b 1 2\na 1 x\n", "line 2: not a readable text file"),
        ("b 1 2\na 1 nan\n", "line 2: .*not finite"),
        ("", "holds no word vectors"),
        ("b 1 2\n", "a vector for none"),
    ],
)
def test_a_bad_vector_file_is_named(tmp_path, text, message):
    (tmp_path / "bad.txt").write_text(text)
    with pytest.raises(InputError, match=f"bad.txt.*{message}"):
        load_vectors(str(tmp_path / "bad.txt"), ["a"], 2)


def test_normalised_vectors_are_centred_unit_vectors_whatever_the_vocabulary(tmp_path):
    (tmp_path / "v.txt").write_text("a 4 5\nb -2 -3\n")
    table, _ = load_vectors(str(tmp_path / "v.txt"), ["a", "unknown"], 2, normalize=True)
    torch.testing.assert_close(table, torch.tensor([[0.6, 0.8], [0, 0]]))


def test_a_new_cased_word_uses_its_lower_case_entry():
    tokens = [Token(word) for word in ("Apple", "APPLE", "Pear")]
    indices = CasedWordIndexer().tokens_to_indices(tokens, vocabulary("apple", "Apple"))
    assert indices == {"tokens": [3, 2, 1]}


def test_extending_the_vocabulary_adds_no_random_vectors(glove):
    embedder = WordVectorsFromFile(vocabulary("the"), embedding_dim=2, pretrained_file=glove)
    embedder.extend_vocab(vocabulary("the", "The", "pear"))
    embedder.extend_vocab(vocabulary("the", "The", "pear", "zoo"), extension_pretrained_file=glove)
    assert embedder.weight[2:].tolist() == [[1, 2], [1, 2], [0, 0], [11, 12]]
    assert not embedder.weight.requires_grad


def test_the_vocabulary_has_training_and_frequent_words_but_no_dev_words(tmp_path):
    model = build_trainer("qanet", tmp_path, vocabulary__num_frequent_words=1).model
    words = model.vocab.get_token_to_index_vocabulary("tokens")
    assert {"Uranus", "zebra"} <= set(words)
    assert not {"Everest", "giraffe"} & set(words)
    assert model.network.words.word_vectors.weight[words["zebra"]].any()


def test_new_words_from_another_source_are_mapped_onto_the_models_own(tmp_path):
    (tmp_path / "ours.txt").write_text("a 1 0\nb 0 1\nc 1 1\n")
    (tmp_path / "turned.txt").write_text("a 0 2\nb -2 0\nc -2 2\nnew -6 4\n")
    known = ("a", "b", "c")
    embedder = WordVectorsFromFile(
        vocabulary(*known), embedding_dim=2, pretrained_file=str(tmp_path / "ours.txt")
    )
    embedder.extend_vocab(
        vocabulary(*known, "new"), extension_pretrained_file=str(tmp_path / "turned.txt")
    )
    assert embedder.weight[-1].tolist() == pytest.approx([2, 3], abs=1e-5)


def test_a_binary_file_is_named_as_such(tmp_path):
    rows = np.random.default_rng(0).normal(size=(2, 300)).astype("f")
    (tmp_path / "a.bin").write_bytes(
        b"2 300\n" + b"".join(b"a " + r.tobytes() + b"\n" for r in rows)
    )
    with pytest.raises(InputError, match=r"a\.bin: this is a binary file, such as word2vec's"):
        load_vectors(str(tmp_path / "a.bin"), ["a"], 300)


def test_an_undecodable_word_is_skipped_and_counted(tmp_path, caplog):
    (tmp_path / "a.txt").write_bytes(b"caf\xc3 1 2\nb 3 4\n")
    assert load_vectors(str(tmp_path / "a.txt"), ["b"], 2)[0].tolist() == [[3, 4]]
    assert "not UTF-8: 1" in caplog.text


def test_a_file_is_scanned_once_for_the_same_words_until_it_changes(glove, monkeypatch):
    def read():
        return first_words(glove, 1), load_vectors(glove, ["zoo"], 2)[0].tolist()

    assert read() == (["the"], [[11, 12]])
    with monkeypatch.context() as patch:
        patch.delattr(vectors, "_text_entries")
        assert read() == (["the"], [[11, 12]])
    Path(glove).write_text("zoo 1 1\n")
    assert read() == (["zoo"], [[1, 1]])
