// What run.sh trains: a wider and deeper QANet than qanet-distilled.
local common = import '../../training_configs/common.libsonnet';

local student = common.qanet + common.improvements + {
  hidden_size:: 128,
  num_heads:: 4,
  characters+: { embedding_dim: 16, num_filters: 64, dropout: 0 },
  local blocks = { kernel_size: 5, feed_forward_size: 256, last_survival: 1 },
  model+: {
    embedding_encoder+: blocks { num_convolutions: 2 },
    // No block is run twice: weights cost no time.
    model_encoder+: blocks { num_blocks: 5, num_convolutions: 1 },
    end_encoder: self.model_encoder { num_blocks: 1 },
    num_passes: 1,
    verifier+: { dropout: 0, encoder+: { num_blocks: 1 } },
    dropout: 0,
    word_dropout: 0.03,
  },
};

{
  dataset_reader: student.validation_dataset_reader,
  data_loader: student.validation_data_loader,
  validation_data_path: student.validation_data_path,
  evaluation: student.evaluation,
  model: student.model,
  // What distil.py does in place of a `trainer`.
  distillation: {
    vocabulary: 'qanet-small',
    teacher: {
      name: 'deepset/tinyroberta-squad2',
      steps: 1000,
      tokens: 16000,
      lr: 4e-5,
      kinds: { squad: 0.2, others: 0.55, variation: 0.25 },
      trust: { squad: 0.1, others: 0.9, variation: 0.8, unanswerable: 0.7 },
    },
    workers: 10,  // Processes that make batches.
    minutes: 11,
    tokens: 40000,  // In a batch, with its padding.
    // Each kind of passage's share, and each kind of label's weight beside the teacher's scores.
    kinds: {
      squad: 0.24,
      others: 0.17,
      variation: 0.09,
      wikipedia: 0.34,
      health: 0.05,
      textbooks: 0.045,
      manuals: 0.04,
      news: 0.02,
      handbook: 0.005,
    },
    trust: { squad: 0.4, others: 0.5, variation: 0.7, unanswerable: 0.5 },
    optimizer: { lr: 3e-3, weight_decay: 0.05 },
    warmup_steps: 200,
    decay_fraction: 0.8,
    taps: [[8, 3], [14, 5]],  // A sublayer of the model encoder, and the teacher's layer.
    state_components: 96,
    states_weight: 10,
    vector_components: 192,
  },
}
