// `qanet` from Xavier's first weights, and He's before a ReLU, in place of PyTorch's own.
(import 'qanet.jsonnet') {
  model+: {
    initializer: {
      regexes: [
        ['(projection|project|combine|contract|pointer[.](start|end))[.]weight$', { type: 'xavier_uniform' }],
        ['(depthwise|pointwise|expand|convolution)[.]weight$', { type: 'kaiming_normal' }],
      ],
    },
  },
}
