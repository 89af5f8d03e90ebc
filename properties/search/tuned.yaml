# The space in which the tuned presets were found. A search with --preset=tuned starts from them.
learning_rate: {log: [3.0e-3, 5.0e-2]}
total_weight_decay: {log: [0.5, 5.0]}
average_epochs: {log: [0.5, 5.0]}
layer_freedom: {log: [3.0e-4, 3.0e-2]}
loss_type: [BPR, softmax]
