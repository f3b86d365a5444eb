import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import ModernBertConfig, ModernBertModel

from qanet_reader.exported.embedder import Embedder
from recipes import embedder


@pytest.mark.parametrize("length", [3, 40])
def test_the_graph_gives_the_models_vector_within_and_beyond_its_local_attention(tmp_path, length):
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 2}
    ids = dict.fromkeys((f"{kind}_token_id" for kind in ("pad", "bos", "eos", "cls", "sep")), 0)
    config = ModernBertConfig(vocab_size=50, num_hidden_layers=4, local_attention=8, **sizes, **ids)
    model = ModernBertModel(config).eval()
    for weight in (weight for weight in model.parameters() if weight.dim() == 2):
        torch.nn.init.normal_(weight, std=0.12)
    table = model.embeddings.tok_embeddings.weight
    table.data = torch.randint_like(table, -7, 8)  # Four bits hold these.
    tokenizer = Tokenizer(models.WordLevel({str(n): n for n in range(50)}, "0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    embedder.export(model, tokenizer.to_str(), tmp_path / "embedder.onnx")

    pieces = torch.randint(1, 50, (1, length))
    state = model(pieces).last_hidden_state[0, 0].numpy()
    vector = Embedder(tmp_path / "embedder.onnx").embed(" ".join(map(str, pieces[0].tolist())))
    assert vector @ (state @ embedder.rotation(64)) / np.linalg.norm(state) > 0.99
