learning_rate: {log: [1.0e-4, 1.0e-2]}
reg_weight: {log: [1.0e-6, 1.0e-1]}
n_layers: {uniform: [1, 4]}
