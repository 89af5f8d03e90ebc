contrast_weight: {log: [0.01, 0.5]}
noise: {uniform: [0.0, 0.3]}
n_layers: {uniform: [2, 4]}
learning_rate: {log: [1.0e-3, 2.0e-2]}
