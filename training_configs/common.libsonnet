// The parts that the configs are made of. Fields written with `::` are settings to override in
// Jsonnet; everything else can also be overridden on the command line, with -o.
{
  // Data, vocabulary and training, as in Yu et al. (2018).
  experiment: {
    local config = self,
    characters:: { type: 'char_cnn', embedding_dim: 64, num_filters: 200, dropout: 0.05 },
    vectors:: { type: 'word_vectors', embedding_dim: 300, pretrained_file: '$WORD_VECTORS' },
    reader:: {
      type: 'squad_v2',
      text_version: 2,
      token_indexers: {
        tokens: { type: 'cased_word' },
        [if config.characters != null then 'token_characters']: { type: 'first_characters' },
      },
    },

    train_data_path: '$SQUAD_DIR/train-v2.0.json',
    validation_data_path: '$SQUAD_DIR/dev-v2.0.json',
    dataset_reader: config.reader { training: true },
    validation_dataset_reader: config.reader,
    data_loader: { type: 'squad_v2', batch_size: 32 },
    validation_data_loader: { type: 'squad_v2', batch_size: 512 },
    evaluation: { type: 'squad_v2' },
    datasets_for_vocab_creation: ['train'],
    vocabulary: {
      type: 'with_frequent_words',
      pretrained_file: config.vectors.pretrained_file,
      num_frequent_words: 100000,
    },
    model: {
      type: 'span_reader',
      text_field_embedder: {
        token_embedders: {
          tokens: config.vectors,
          [if config.characters != null then 'token_characters']: config.characters,
        },
      },
      dropout: 0.1,
    },
    trainer: {
      type: 'recoverable',
      num_epochs: 30,
      validation_metric: '+best_f1',
      num_gradient_accumulation_steps: 1,
      grad_norm: 5.0,
      optimizer: { type: 'fused_adam', lr: 1e-3, betas: [0.8, 0.999], eps: 1e-7, weight_decay: 3e-7 },
      learning_rate_scheduler: { type: 'log_warmup', warmup_steps: 1000 },
      moving_average: { type: 'recoverable', decay: 0.9999 },
      checkpointer: { type: 'atomic', save_every_num_seconds: 600 },
      callbacks: [
        { type: 'tune_threshold' },
        { type: 'tensorboard', should_log_parameter_statistics: false },
        { type: 'console_logger', should_log_inputs: false },
      ],
      run_confidence_checks: false,
    },
  },

  qanet: $.experiment {
    local config = self,
    hidden_size:: 128,
    num_heads:: 8,
    local blocks = {
      type: 'qanet_blocks',
      hidden_size: config.hidden_size,
      num_heads: config.num_heads,
      kernel_size: 7,
      dropout: config.model.dropout,
    },
    model+: {
      embedding_encoder: blocks { num_blocks: 1, num_convolutions: 4 },
      attention: { type: 'trilinear', input_dim: config.hidden_size },
      model_encoder: blocks { num_blocks: 7, num_convolutions: 2 },
      num_passes: 3,
      verifier: { type: 'pooled' },
    },
  },

  bidaf: $.experiment {
    local config = self,
    hidden_size:: 128,
    local lstm = { type: 'padded_bilstm', input_size: config.hidden_size, hidden_size: config.hidden_size },
    model+: {
      project_first: true,
      embedding_encoder: lstm { layer_norm: true },
      attention: { type: 'trilinear', input_dim: 2 * config.hidden_size, start_as_dot_product: true },
      model_encoder: lstm { num_layers: 2, dropout: config.model.dropout },
      end_encoder: lstm { input_size: 2 * config.hidden_size },
      num_passes: 1,
      dropout: 0.2,
    },
  },

  // The sizes that a transformer verifier shares with the language model that pre-trains it.
  transformer: { hidden_size: 64, num_blocks: 12, num_heads: 2, feed_forward_size: 128, dropout: 0.05 },

  verifier: {
    type: 'transformer',
    transformer: $.transformer,
    characters: { type: 'char_cnn', embedding_dim: 16, num_filters: 32 },
    match_features: true,
    pretrained_file: null,  // An archive of verifier_lm.
  },

  // For a reader that is to decline for the right reasons.
  no_answer_data: { unrelated_rate: 0.1, twin_rate: 0.2, one_sided_offset: 2.5 },

  // For a user's own data. Without a validation_data_path, a tenth of it is held out.
  own_data: { type: 'hold_out', validation_data_path: null, dataset_reader+: { keep_declining: true } },

  // What we add to the paper's recipe.
  improvements: {
    local config = self,
    vectors+: { normalize: true },
    dataset_reader+: $.no_answer_data,
    model+: {
      match_features: true,
      close_matches: true,
      reread_question: true,
      project_first: true,
      verifier+: {
        hidden_size: config.hidden_size,
        encoder: config.model.model_encoder {
          num_blocks: 2,
          num_convolutions: 1,
          kernel_size: 5,
          last_survival: 1,
        },
      },
    },
    trainer+: {
      optimizer: { type: 'muon', lr: 4e-3, weight_decay: 0.01 },
      learning_rate_scheduler+: { warmup_steps: 200, decay_fraction: 0.7 },
      moving_average+: { decay: 0.997 },
    },
  },
}
