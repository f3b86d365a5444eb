// allennlp-models' QANet, at the sizes of our qanet config.
local common = import '../training_configs/common.libsonnet';
local d = common.qanet.hidden_size;
local characters = common.experiment.characters;

local embedder = {
  token_embedders: {
    tokens: null,  // The benchmark gives both sides the same random vectors.
    token_characters: {
      type: 'character_encoding',
      embedding: { embedding_dim: characters.embedding_dim, vocab_namespace: 'token_characters' },
      encoder: {
        type: 'cnn',
        embedding_dim: characters.embedding_dim,
        num_filters: characters.num_filters,
        ngram_filter_sizes: [5],
      },
      dropout: characters.dropout,
    },
  },
};
local blocks(ours) = {
  type: 'qanet_encoder',
  input_dim: d,
  hidden_dim: d,
  attention_projection_dim: d,
  feedforward_hidden_dim: d,
  num_blocks: ours.num_blocks,
  num_convs_per_block: ours.num_convolutions,
  conv_kernel_size: ours.kernel_size,
  num_attention_heads: ours.num_heads,
  dropout_prob: ours.dropout,
  layer_dropout_undecayed_prob: 0.1,
  attention_dropout_prob: 0,
};
local trilinear(width) = { type: 'linear', tensor_1_dim: width, tensor_2_dim: width, combination: 'x,y,x*y' };

{
  dataset_reader: {
    type: 'squad2',
    tokenizer: { type: 'spacy', language: 'blank:en', pos_tags: false },
    token_indexers: {
      tokens: { type: 'single_id' },
      token_characters: { type: 'characters', min_padding_length: 5 },
    },
  },
  data_loader: { batch_sampler: { type: 'bucket', batch_size: 32, sorting_keys: ['passage'] } },
  model: {
    type: 'qanet',
    text_field_embedder: embedder,
    num_highway_layers: 2,
    phrase_layer: blocks(common.qanet.model.embedding_encoder),
    matrix_attention_layer: trilinear(d),
    modeling_layer: blocks(common.qanet.model.model_encoder),
    dropout_prob: common.qanet.model.dropout,
  },
  trainer: {
    grad_norm: 5.0,
    optimizer: common.experiment.trainer.optimizer { type: 'adam' },
    moving_average: { type: 'exponential', decay: 0.9999 },
    run_confidence_checks: false,
  },
}
