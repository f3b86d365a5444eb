// `qanet` for a large GPU: eight times the batch, in bfloat16, compiled.
(import 'qanet.jsonnet') + {
  data_loader+: { batch_size: 256 },
  model+: { precision: 'bf16', compile: true },
  trainer+: {
    optimizer+: { lr: 2e-3, betas: [0.9, 0.99] },
    learning_rate_scheduler+: { warmup_steps: 500 },
    moving_average+: { decay: 0.999 },
  },
}
