learning_rate: {log: [1.0e-4, 1.0e-2]}
weight_decay: {log: [1.0e-8, 1.0e-3]}
loss_type: [BPR, hinge, rank_hinge]
margin: {uniform: [0.25, 2.0], step: 0.25}
