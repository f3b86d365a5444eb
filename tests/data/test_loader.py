from collections import Counter

import pytest
import torch
from allennlp.data import Batch, Vocabulary

from qanet_plugin.data import loader as loader_module
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.data.indexers import CasedWordIndexer, FirstCharactersIndexer
from qanet_plugin.data.loader import SquadV2Loader
from qanet_plugin.data.reader import SquadV2Reader
from tests.support import TRAIN

INDEXERS = {"tokens": CasedWordIndexer(), "token_characters": FirstCharactersIndexer()}
IDS = [example.id for example in read_examples(TRAIN)]


def make(training, **settings):
    reader = SquadV2Reader(token_indexers=INDEXERS, training=training)
    loader = SquadV2Loader(reader, TRAIN, **settings)
    loader.index_with(Vocabulary())
    return loader


def epoch(loader):
    return [[example.id for example in batch["batch"].examples] for batch in loader]


def test_the_arrays_give_what_allennlps_own_batches_give():
    instances = list(SquadV2Reader(token_indexers=INDEXERS).read(TRAIN))
    vocab, plain = Vocabulary.from_instances(instances), Batch(instances)
    plain.index_instances(vocab)
    expected = plain.as_tensor_dict()

    loader = make(False, batch_size=30)
    loader.index_with(vocab)
    (batch,) = loader
    tensors = batch["inputs"]
    assert len(tensors.passages) == 6
    for field, ids in (
        ("passage", tensors.passages[tensors.passage_index]),
        ("question", tensors.questions),
    ):
        for name in INDEXERS:
            assert torch.equal(
                tensors.words[name][name][ids][ids > 0], expected[field][name][name][ids > 0]
            )
        assert torch.equal(ids > 0, expected[field]["tokens"]["tokens"] > 0)
    spans = torch.cat([expected["span_start"], expected["span_end"]], dim=1)
    assert torch.equal(batch["labels"].spans, spans)


def test_the_vocabulary_counts_each_occurrence_of_a_word(tmp_path):
    (tmp_path / "a.json").write_text('{"question": "aa b", "context": "aa aa c", "answers": []}')
    loader = SquadV2Loader(SquadV2Reader(token_indexers=INDEXERS), tmp_path / "a.json")
    counts = Vocabulary.from_instances(loader.iter_instances())._retained_counter
    assert [counts["tokens"][word] for word in ("aa", "b", "c")] == [3, 1, 1]
    assert counts["token_characters"]["a"] == 6


def test_each_epoch_has_every_question_once_in_a_new_seeded_order():
    loader = make(True, batch_size=8)
    first, second = epoch(loader), epoch(loader)
    assert len(loader) == len(first) == 4
    assert (
        Counter(i for b in first for i in b)
        == Counter(i for b in second for i in b)
        == Counter(IDS)
    )
    assert first != second
    assert epoch(make(True, batch_size=8)) == first


def test_short_epochs_carry_on_through_the_data():
    whole, short = make(True, batch_size=8), make(True, batch_size=8, batches_per_epoch=2)
    assert epoch(short) + epoch(short) == epoch(whole)


@pytest.mark.parametrize(("training", "lengths"), [(True, [3, 3]), (False, [3, 2])])
def test_workers_share_an_odd_number_of_batches(monkeypatch, training, lengths):
    monkeypatch.setattr(loader_module, "is_distributed", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    shares = []
    for rank in range(2):
        monkeypatch.setattr(torch.distributed, "get_rank", lambda rank=rank: rank)
        shares.append(epoch(make(training, batch_size=6)))
    assert [len(share) for share in shares] == lengths
    assert {i for share in shares for batch in share for i in batch} == set(IDS)
