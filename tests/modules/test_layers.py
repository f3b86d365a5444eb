import pytest
import torch
from allennlp.data import Vocabulary
from allennlp.modules.seq2seq_encoders import LstmSeq2SeqEncoder
from torch.nn.utils import prune

from qanet_plugin.models.from_files import CharCnnFromFile
from qanet_plugin.modules.attention import Trilinear, attention_flow
from qanet_plugin.modules.basics import Dropout, masked
from qanet_plugin.modules.embedders.char_cnn import CharCnn
from qanet_plugin.modules.encoders.lstm import PaddedBiLstm
from qanet_plugin.modules.features.match_features import word_matches
from qanet_plugin.modules.network import Pointer
from tests.support import accelerated, lengths_to_mask, randomize

CHARACTERS = Vocabulary(tokens_to_add={"token_characters": list("abcdefg")})


def test_trilinear_equals_the_tiled_formula():
    layer, passage, question = randomize(Trilinear(4)), torch.randn(2, 5, 4), torch.randn(2, 3, 4)
    weight = torch.cat([layer.passage_weight, layer.question_weight, layer.product_weight])
    c, q = torch.broadcast_tensors(passage.unsqueeze(2), question.unsqueeze(1))
    torch.testing.assert_close(layer(passage, question), torch.cat([c, q, c * q], dim=3) @ weight)


def test_a_trilinear_that_starts_as_a_dot_product_attends_to_the_same_word():
    layer, words = Trilinear(128, start_as_dot_product=True), torch.randn(1, 20, 128)
    assert layer(words, words)[0].softmax(1).diagonal().min() > 0.9


def test_attention_flow_equals_the_formula_without_the_padding():
    similarity, passage, question = torch.randn(2, 6, 4), torch.randn(2, 6, 3), torch.randn(2, 4, 3)
    flow = attention_flow(
        similarity, passage, question, lengths_to_mask([5, 6]), lengths_to_mask([2, 4])
    )
    s, c, q = similarity[0, :5, :2], passage[0, :5], question[0, :2]
    a, b = s.softmax(1) @ q, (s.softmax(1) @ s.softmax(0).T) @ c
    torch.testing.assert_close(flow[0, :5], torch.cat([c, a, c * a, c * b], dim=1))


def test_char_cnn_equals_a_convolution_over_each_word_alone(backend):
    layer = randomize(CharCnn(CHARACTERS, embedding_dim=3, num_filters=8))
    words = [[2], [3, 4, 5, 3], [2, 3, 4, 5, 6, 7, 8], []]
    result = layer(torch.tensor([[word + [0] * (9 - len(word)) for word in words]]))[0]
    filters = layer.convolution.weight.view(8, 5, 3).transpose(1, 2)
    for word, found in zip(words[:3], result, strict=False):
        letters = layer.embedding.weight[word].T
        expected = torch.conv1d(letters, filters, layer.convolution.bias, padding=2).relu().amax(1)
        torch.testing.assert_close(found, expected)
        assert found.any()  # Also for words that are shorter than the filter.
    assert not result[3].any()


def test_centred_characters_lose_only_their_words_mean(backend):
    plain, centred = (CharCnn(CHARACTERS, num_filters=8, centred=on) for on in (False, True))
    centred.load_state_dict(plain.state_dict())
    words = torch.tensor([[[2, 3, 4], [5, 0, 0], [0, 0, 0]]])
    torch.testing.assert_close(centred(words), plain(words) @ (torch.eye(8) - 1 / 8))


def test_char_cnn_starts_from_a_pretrained_matrix_and_trains_it(tmp_path):
    (tmp_path / "characters.txt").write_text("b 1 2\n")
    layer = CharCnnFromFile(
        CHARACTERS, embedding_dim=2, pretrained_file=str(tmp_path / "characters.txt")
    )
    assert layer.embedding.weight[3].tolist() == [1, 2]
    assert layer.embedding.weight[2].any()
    assert layer.embedding.weight.requires_grad


def test_the_padded_lstm_equals_allennlps_packed_one():
    ours = PaddedBiLstm(input_size=4, hidden_size=3, num_layers=2)
    stock = LstmSeq2SeqEncoder(4, 3, num_layers=2, bidirectional=True)
    stock._module.load_state_dict(
        {
            name.replace("l0", f"l{depth}{suffix}"): weight
            for layers, suffix in ((ours.forwards, ""), (ours.backwards, "_reverse"))
            for depth, layer in enumerate(layers)
            for name, weight in layer.state_dict().items()
        }
    )
    x, mask = torch.randn(3, 7, 4), lengths_to_mask([4, 7, 1])
    torch.testing.assert_close(ours(x, mask), stock(x, mask))


def test_the_lstms_layer_norm_gives_words_unit_variance_and_leaves_padding_zero():
    encoder = PaddedBiLstm(input_size=4, hidden_size=16, layer_norm=True)
    mask = lengths_to_mask([4, 7])
    found = encoder(torch.randn(2, 7, 4), mask)
    torch.testing.assert_close(found.var(2, correction=0), mask.float(), atol=0.02, rtol=0)


def test_matches_tell_exact_from_lower_case_and_ignore_padding():
    folded = torch.tensor([0, 1, 2, 2, 4])  # Words 2 and 3 differ only in case.
    exact, lower = word_matches(torch.tensor([[2, 3, 4, 0]]), torch.tensor([[2, 0]]), folded)[0]
    assert exact.tolist() == [[1, 0], [0, 0], [0, 0], [0, 0]]
    assert lower.tolist() == [[1, 0], [1, 0], [0, 0], [0, 0]]


def test_the_pointer_reads_m0_with_m1_and_m0_with_m2():
    pointer, (m0, m1, m2) = Pointer((2, 3, 4)), (torch.randn(2, 5, width) for width in (2, 3, 4))
    start, end = pointer((m0, m1, m2), lengths_to_mask([3, 5]))
    for found, layer, other in ((start, pointer.start, m1), (end, pointer.end, m2)):
        expected = layer(torch.cat([m0, other], dim=2))[0, :3, 0].log_softmax(0)
        torch.testing.assert_close(found[0, :3], expected)


def test_dropout_drops_its_share_keeps_the_mean_and_is_off_in_evaluation(backend):
    layer, ones = accelerated(Dropout(0.2)), torch.ones(333, 301)
    dropped = layer(ones)
    assert dropped.unique().tolist() == [0, 1.25]
    assert (dropped == 0).float().mean().item() == pytest.approx(0.2, abs=0.005)
    assert torch.equal(layer.eval()(ones), ones)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_masks_are_safe_in_half_precision(dtype):
    scores = masked(torch.zeros(2, 2, dtype=dtype), torch.tensor([[True, False], [False, False]]))
    assert scores.softmax(1).tolist() == [[1, 0], [0.5, 0.5]]


def test_char_cnn_has_a_second_derivative_and_follows_its_pruned_embedding(backend):
    layer = CharCnn(CHARACTERS, embedding_dim=3, num_filters=8)
    words = torch.tensor([[[2, 3, 4], [0, 0, 0], [5, 0, 0]]])
    weights = [layer.embedding.weight, layer.convolution.weight]
    grads = torch.autograd.grad(layer(words).sum(), weights, create_graph=True)
    # The output is bilinear in the two, so the embedding times its gradient is linear in the other.
    (second,) = torch.autograd.grad((grads[0] * weights[0].detach()).sum(), weights[1])
    torch.testing.assert_close(second, grads[1])
    prune.identity(layer.embedding, "weight")
    layer.embedding.weight_mask.zero_()
    torch.testing.assert_close(layer(words)[0, 0], layer.convolution.bias.relu())
