"""Makes the embedder that ships with the runtime: `python -m recipes.embedder`.

It writes a ModernBERT as a graph for one text, with ONNX Runtime's own attention, int8 products
and a 4-bit vocabulary, and prints how well that agrees with the model in torch.
"""

import base64
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from transformers import AutoModel, AutoTokenizer

from qanet_reader.exported.embedder import MAX_PIECES, SHIPPED, TOKENIZER, Embedder

MODEL = "ibm-granite/granite-embedding-small-english-r2"
REVISION = "2ab6fa8ea2d674564defd37171ae19079b864b33"
_BLOCK = 64  # Numbers of a piece's vector that share a scale.
_LEVELS = 63  # With more, a product overflows on a processor that has AVX2 and no VNNI.


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """An input is another operator's output, or a constant."""
        domain, _, kind = kind.rpartition(".")
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def constant(self, value: Any) -> str:
        tensor = (
            value if isinstance(value, TensorProto) else numpy_helper.from_array(np.array(value))
        )
        tensor.name = f"constant{len(self.constants)}"
        self.constants.append(tensor)
        return tensor.name

    def linear(self, x: str, weight: np.ndarray) -> str:
        scales = np.abs(weight).max(1) / _LEVELS
        rounded = np.round(weight.T / scales).astype(np.int8)
        return self.op("com.microsoft.DynamicQuantizeMatMul", x, rounded, scales)

    def norm(self, x: str, layer: Any) -> str:
        if isinstance(layer, torch.nn.Identity):
            return x
        return self.op("LayerNormalization", x, layer.weight.numpy(), epsilon=layer.eps)

    def looked_up(self, ids: str, table: np.ndarray) -> str:
        blocks = table.reshape(len(table), -1, _BLOCK)
        scales = np.abs(blocks).max(2) / 7.5
        halves = np.round(blocks / scales[..., None]).clip(-8, 7).astype(np.int8).ravel() & 15
        packed = (halves[::2] | halves[1::2] << 4).tobytes()
        rounded = helper.make_tensor("", TensorProto.INT4, table.shape, packed, raw=True)
        axes = {"gather_axis": 0, "quantize_axis": 1, "block_size": _BLOCK}
        return self.op("com.microsoft.GatherBlockQuantized", rounded, ids, scales, **axes)


def _attention(graph: _Graph, x: str, layer: Any, kind: dict[str, Any], heads: int) -> str:
    normed = graph.norm(x, layer.attn_norm)
    query, key, value = (
        graph.linear(normed, w) for w in np.split(layer.attn.Wqkv.weight.numpy(), 3)
    )
    query, key = (
        graph.op("com.microsoft.RotaryEmbedding", part, [0], *kind["turns"], num_heads=heads)
        for part in (query, key)
    )
    attended = graph.op(
        "com.microsoft.MultiHeadAttention", query, key, value, *kind["bias"], num_heads=heads
    )
    return graph.linear(attended, layer.attn.Wo.weight.numpy())


def _feed_forward(graph: _Graph, x: str, layer: Any) -> str:
    normed = graph.norm(x, layer.mlp_norm)
    inner, gate = (graph.linear(normed, w) for w in np.split(layer.mlp.Wi.weight.numpy(), 2))
    gated = graph.op("Mul", graph.op("com.microsoft.Gelu", inner), gate)
    # A few pieces have huge values here, so each piece gets its own scale.
    peaks = graph.op("ReduceMax", graph.op("Abs", gated), axes=[2])
    product = graph.linear(graph.op("Div", gated, peaks), layer.mlp.Wo.weight.numpy())
    return graph.op("Mul", product, peaks)


def _kinds_of_attention(graph: _Graph, config: Any) -> dict[str, dict[str, Any]]:
    length = graph.op("Squeeze", graph.op("Shape", "ids", start=1))
    places = graph.op("Range", 0, length, 1)
    apart = graph.op("Abs", graph.op("Sub", graph.op("Unsqueeze", places, [0, 1, 3]), places))
    is_far = graph.op("Greater", apart, config.local_attention // 2)
    local = ["", "", graph.op("Where", is_far, np.float32(-1e9), np.float32(0))]
    width, kinds = config.hidden_size // config.num_attention_heads, {}
    for name, rope in config.rope_parameters.items():
        rates = rope["rope_theta"] ** -(np.arange(0, width, 2) / width)
        angles = np.outer(np.arange(MAX_PIECES), rates)
        turns = [graph.constant(turn(angles).astype(np.float32)) for turn in (np.cos, np.sin)]
        kinds[name] = {"turns": turns, "bias": local if name == "sliding_attention" else []}
    return kinds


def rotation(width: int) -> np.ndarray:
    """It keeps every cosine, and spreads out a huge component that would leave int8 too coarse."""
    return np.linalg.qr(np.random.default_rng(0).normal(size=(width, width)))[0].astype(np.float32)


def export(model: Any, tokenizer: str, path: Path) -> None:
    graph, config = _Graph(), model.requires_grad_(False).config
    kinds = _kinds_of_attention(graph, config)
    x = graph.looked_up("ids", model.embeddings.tok_embeddings.weight.numpy())
    x = graph.norm(x, model.embeddings.norm)
    for layer, kind in zip(model.layers, config.layer_types, strict=True):
        attended = _attention(graph, x, layer, kinds[kind], config.num_attention_heads)
        x = graph.op("Add", x, attended)
        if layer is model.layers[-1]:  # The first piece's state is the text's vector.
            x = graph.op("Slice", x, [0], [1], [1])
        x = graph.op("Add", x, _feed_forward(graph, x, layer))
    x = graph.op("MatMul", graph.norm(x, model.final_norm), rotation(config.hidden_size))
    x = graph.op("LpNormalization", graph.op("Reshape", x, [-1]))
    ids = helper.make_tensor_value_info("ids", TensorProto.INT64, [1, "pieces"])
    vector = helper.make_tensor_value_info(x, TensorProto.FLOAT, [config.hidden_size])
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "embedder", [ids], [vector], graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)],
        ir_version=10,
    )
    packed = base64.b64encode(zlib.compress(tokenizer.encode(), 9)).decode()
    helper.set_model_props(proto, {TOKENIZER: packed, "source": MODEL, "license": "Apache-2.0"})
    onnx.save(proto, path)


def main() -> None:
    model = AutoModel.from_pretrained(MODEL, revision=REVISION, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(MODEL, revision=REVISION)
    export(model, tokenizer.backend_tokenizer.to_str(), SHIPPED)
    embedder, cosines = Embedder(SHIPPED), []
    for text in filter(str.strip, Path("README.md").read_text().split("\n\n")):
        ids = tokenizer(text, truncation=True, max_length=MAX_PIECES, return_tensors="pt")
        state = model(**ids).last_hidden_state[0, 0]
        turned = (state / state.norm()).numpy() @ rotation(len(state))
        cosines.append(float(embedder.embed(text) @ turned))
    print(
        f"{SHIPPED.stat().st_size / 2**20:.1f} MiB. Mean cosine with torch: {np.mean(cosines):.4f}"
    )


if __name__ == "__main__":
    main()
