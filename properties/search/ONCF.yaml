learning_rate: {log: [1.0e-4, 1.0e-2]}
weight_decay: {log: [1.0e-8, 1.0e-3]}
dropout_prob: {uniform: [0.0, 0.5], step: 0.05}
n_layers: {uniform: [3, 6]}
