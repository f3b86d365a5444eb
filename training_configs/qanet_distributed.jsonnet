// The full QANet on two GPUs. Each worker takes half of the paper's batch.
(import 'qanet.jsonnet') {
  distributed: { cuda_devices: [0, 1] },  // [-1, -1] gives two CPU processes.
  data_loader+: { batch_size: 16 },
}
