import numpy as np
import pytest
import torch
from allennlp.interpret.attackers import InputReduction
from allennlp.interpret.saliency_interpreters import (
    IntegratedGradient,
    SimpleGradient,
    SmoothGradient,
)
from allennlp.predictors import Predictor

from qanet_plugin import InputError, Reader
from qanet_plugin.archives.locating import SHIPPED
from tests.support import FIXTURES, contextual, train

CONTEXT = "Herschel discovered Uranus in 1781."
ASK = {"question": "When was Uranus discovered?", "context": CONTEXT}


@pytest.fixture(scope="module")
def predictor():
    return Predictor.from_path(SHIPPED["qanet-distilled"], import_plugins=False)


def assert_one_value_for_each_token(method, predictor, request=ASK):
    found = method(predictor).saliency_interpret_from_json(request)["instance_1"]
    (instance,) = predictor.json_to_labeled_instances(request)
    for key, field in (("grad_input_1", "passage"), ("grad_input_2", "question")):
        assert len(found[key]) == len(set(found[key])) == len(instance[field])
        assert sum(found[key]) == pytest.approx(1, abs=1e-4)
    return instance


@pytest.mark.parametrize("method", [SimpleGradient, IntegratedGradient, SmoothGradient])
@pytest.mark.parametrize("question", [ASK["question"], "When was Pluto Pluto discovered?"])
def test_saliency_has_one_value_for_each_token_and_changes_nothing(predictor, method, question):
    request = ASK | {"question": question}
    before = predictor.predict_json(request)
    assert len(assert_one_value_for_each_token(method, predictor, request)["passage"]) == 7
    assert predictor.predict_json(request) == before
    assert not predictor.model.get_metrics(reset=True)
    assert all(parameter.grad is None for parameter in predictor.model.parameters())


def test_simple_gradient_is_how_the_loss_changes_as_a_token_is_scaled(predictor):
    (instance,) = predictor.json_to_labeled_instances(ASK)

    def loss(token, factor):
        def scale(_, __, vectors):
            if vectors.size(2) == len(instance["question"]):
                vectors[:, :, token] *= factor

        with predictor.get_interpretable_layer().register_forward_hook(scale):
            return predictor.get_gradients([instance])[1]["loss"].item()

    slopes = np.abs([loss(token, 1.01) - loss(token, 0.99) for token in range(5)])
    found = SimpleGradient(predictor).saliency_interpret_from_json(ASK)["instance_1"]
    assert found["grad_input_2"] == pytest.approx(slopes / slopes.sum(), abs=0.03)


@pytest.mark.parametrize(
    ("field", "key"), [("question", "grad_input_2"), ("passage", "grad_input_1")]
)
def test_input_reduction_removes_words_and_keeps_the_answer(field, key):
    # With text version 2, asking again would also change the question: it follows the passage.
    predictor = Reader.load("qanet-small").predictor
    result = InputReduction(predictor).attack_from_json(ASK, field, key)
    (left,) = result["final"]
    assert len(left) < len(result["original"])
    text = " ".join(word for word in left if word != "@@NO_ANSWER@@")
    reduced = ASK | {"context" if field == "passage" else field: text}
    assert predictor.predict_json(reduced)["answer"] == "1781"


def test_input_reduction_can_empty_a_passage_that_has_no_answer(predictor):
    request = {"question": "Who discovered Pluto?", "context": "Bees hum."}
    result = InputReduction(predictor).attack_from_json(request, "passage", "grad_input_1")
    assert len(result["final"][0]) == 1


def test_a_long_text_is_interpreted_in_the_window_of_its_answer(predictor):
    request = ASK | {"context": "Bees fan nectar. " * 150 + CONTEXT}
    instance = assert_one_value_for_each_token(SimpleGradient, predictor, request)
    assert len(instance["passage"]) == 201
    assert instance["passage"][instance["span_start"].sequence_index].text == "1781"


def test_a_transformers_word_pieces_are_joined_into_tokens(tmp_path, transformer):
    archive = train(
        "qanet_contextual", tmp_path / "run", **contextual(transformer, train_parameters=False)
    )
    assert_one_value_for_each_token(
        IntegratedGradient, Predictor.from_path(archive, import_plugins=False)
    )


def test_an_ensemble_has_attention_and_refuses_gradients():
    ensemble = Predictor.from_path(FIXTURES / "archives/ensemble.tar.gz", import_plugins=False)
    weights = ensemble.predict_json(ASK | {"attention": True})["passage_question_attention"]
    assert np.sum(weights, axis=1) == pytest.approx([1] * 7)
    with pytest.raises(InputError, match="Interpret each member alone"):
        SimpleGradient(ensemble).saliency_interpret_from_json(ASK)


def test_a_request_can_ask_for_the_attention_of_the_answers_window(predictor):
    context = "Bees fan nectar. " * 150 + CONTEXT
    requests = [ASK, ASK | {"context": context, "attention": True}]
    plain, found = predictor.predict_batch_json(requests)
    assert "passage_question_attention" not in plain
    tokens, weights = found["passage_tokens"], torch.tensor(found["passage_question_attention"])
    assert [context[start:end] for start, end in found["token_offsets"]] == ["", *tokens[1:]]
    assert weights.shape == (201, 5)
    assert found["question_tokens"][weights[tokens.index("Uranus")].argmax()] == "Uranus"
    attention = Reader(predictor).answer(ASK["question"], context, attention=True).attention
    torch.testing.assert_close(torch.tensor(attention.passage_question_attention), weights)
