// `qanet` for a large GPU: eight times the batch.
(import 'qanet.jsonnet') + {
  data_loader+: { batch_size: 256 },
  trainer+: {
    optimizer+: { lr: 2e-3, betas: [0.9, 0.99] },
    learning_rate_scheduler+: { warmup_steps: 500 },
    moving_average+: { decay: 0.999 },
  },
}
