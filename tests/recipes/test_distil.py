import random

import numpy as np
import pytest
import torch
from allennlp.common import Params
from tokenizers.pre_tokenizers import ByteLevel
from transformers import (
    AutoTokenizer,
    RobertaConfig,
    RobertaForQuestionAnswering,
    RobertaTokenizer,
    T5Config,
    T5ForConditionalGeneration,
)

from qanet_plugin import Reader, SquadV2Reader
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.modules.reading import Reading
from recipes.gpu import distil, sampling, shelf
from recipes.gpu.asking import VariedMixture
from recipes.gpu.pieces import Speller
from recipes.gpu.student import scores_loss
from recipes.gpu.teacher import Opinion
from tests.support import DEV, ROOT, TINY_ARCHIVE, example


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    """Each of its pieces is a byte."""
    folder = tmp_path_factory.mktemp("teacher")
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(ByteLevel.alphabet())]
    RobertaTokenizer({piece: row for row, piece in enumerate(pieces)}, []).save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = RobertaConfig(
        vocab_size=len(pieces), num_hidden_layers=1, max_position_embeddings=514, **sizes
    )
    RobertaForQuestionAnswering(config).save_pretrained(folder)
    return str(folder)


def questions_of(texts):
    return {n: "\t".join(label[0] for label in own.labelled) for n, own in enumerate(texts)}


def test_the_teacher_reads_its_usual_text_and_each_word_knows_its_pieces(teacher):
    question, context = "Who built it?", "Tern (Leeds) built it."
    batch, speller = SquadV2Reader().batch([example(question, context)]), Speller(teacher)
    found = speller.pieces(speller.table(batch.corpus.words), batch.windows, 12, 6)
    tokenizer, ids = AutoTokenizer.from_pretrained(teacher), found.ids[0]
    assert ids[ids != 1].tolist() == tokenizer(question, context)["input_ids"]
    spelt = [tokenizer.decode(ids[a : b + 1]) for a, b in np.c_[found.first[0], found.last[0]][:8]]
    assert spelt == ["<s>", "Tern", " (", "Leeds", ")", " built", " it", "."]
    assert found.joined[0].tolist() == [*found.first[0, :8], 1, 4, 10, 13, *[-1] * 6]


def test_a_changed_passage_keeps_only_the_labels_that_still_hold(texts):
    kinds, trust = {"squad": 1, "variation": 1}, dict.fromkeys(("squad", "variation"), 1)
    mixture = VariedMixture(texts, kinds, trust | {"unanswerable": 1}, questions_of(texts), {})
    chooser, known = random.Random(0), {own.text.lower() for own in texts}
    drawn = [pair for _ in range(300) for pair in mixture.draw(chooser)]
    assert {own.contexts[0].lower() for own, _ in drawn} - known
    for own, weight in drawn:
        assert bool(weight) == (own.answers is not None)
        assert not weight or own.contexts[0].lower() in known
        assert not own.answers or own.contexts[0].startswith(*own.answers[0])


def test_the_loss_is_least_where_the_student_agrees_with_the_teacher():
    where, odds = torch.randn(3, 6, 2).log_softmax(1), torch.randn(3)
    sentinel, rest = (torch.nn.functional.logsigmoid(z).view(3, 1, 1) for z in (odds, -odds))
    scores = torch.cat([sentinel.expand(3, 1, 2), rest + where], dim=1)
    ours, our_odds = scores.clone().requires_grad_(), odds.clone().requires_grad_()
    reading = Reading(*ours.log_softmax(1).unbind(2), our_odds, None)
    teacher, spans = Opinion(scores, odds, None, None), torch.ones(3, 2, dtype=torch.long)
    scores_loss(reading, spans, torch.tensor([0, 0, 0.5]), teacher).sum().backward()
    assert ours.grad[:2].abs().max() < 1e-5 > our_odds.grad[:2].abs().max()
    assert (ours.grad[2, 1] < 0).all()  # A trusted label draws it away.


def test_the_decoder_gives_transformers_logits_with_and_without_its_cache():
    sizes = {"d_model": 16, "d_kv": 4, "d_ff": 16, "num_layers": 2, "num_heads": 2}
    config = T5Config(
        vocab_size=30, feed_forward_proj="gated-gelu", tie_word_embeddings=False, **sizes
    )
    model, tokens = T5ForConditionalGeneration(config).eval(), torch.randint(2, 30, (2, 3, 5))
    texts = torch.tensor([[4, 5, 6, 1], [7, 1, 0, 0]])
    with torch.no_grad():
        decoder, cache = sampling.Decoder(model, texts, 5), torch.zeros(2, 2, 6, 2, 5, 4)
        steps = [decoder.logits(tokens[:, :, at : at + 1], cache, at) for at in range(5)]
        whole = decoder.logits(tokens)
        expected = model(texts, texts > 0, decoder_input_ids=tokens[:, 1]).logits
    torch.testing.assert_close(whole[:, 1], expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(torch.cat(steps, dim=2), whole, atol=1e-4, rtol=1e-4)


def test_the_archive_answers_as_the_student_did_with_nothing_of_the_teacher(
    teacher, texts, tmp_path, monkeypatch
):
    shelf.write(texts, tmp_path / "passages")
    lines = (f"{number}\t{own}\n" for number, own in questions_of(texts).items())
    (tmp_path / "questions").write_text("".join(lines))
    settings = {"teacher.name": teacher, "teacher.steps": 2, "teacher.tokens": 400, "tokens": 800}
    settings |= {"vocabulary": str(TINY_ARCHIVE), "workers": 0, "minutes": 1e-9, "warmup_steps": 1}
    settings |= {"taps": [[2, 1]], "state_components": 8, "vector_components": 8}
    overrides = {f"distillation.{key}": value for key, value in settings.items()}
    config = Params.from_file(ROOT / "recipes/gpu/student.jsonnet", overrides)
    measured = []
    monkeypatch.setattr(distil, "measure", lambda *arguments: measured.append(arguments) or {})
    files = (tmp_path / name for name in ("passages", "questions", "run"))
    distil.distil(config.as_dict(quiet=True), *files)

    model, dev = measured[-1]
    pairs = [(own.question, own.contexts[0]) for own in read_examples(DEV)]
    found = Reader.load(tmp_path / "run").answer_batch(pairs)
    assert [p.no_answer_probability for p in found] == pytest.approx(
        [p.no_answer_probability for p in model.eval().predict(dev)], abs=1e-4
    )
