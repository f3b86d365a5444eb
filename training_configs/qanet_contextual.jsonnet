// The small QANet over a frozen pretrained transformer, in place of word vectors and characters.
local name = 'sentence-transformers/all-MiniLM-L6-v2';
local pieces = { type: 'pretrained_transformer_mismatched', model_name: name, max_length: 512 };
local no_dropout = { hidden_dropout_prob: 0.0, attention_probs_dropout_prob: 0.0 };
local frozen = pieces { train_parameters: false, transformer_kwargs: no_dropout };

(import 'qanet_small.jsonnet') {
  reader+: { token_indexers: { pieces: pieces } },
  vocabulary: { type: 'empty' },
  model+: { text_field_embedder: { token_embedders: { pieces: frozen } }, word_dropout: 0 },
}
