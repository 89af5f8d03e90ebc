learning_rate: {log: [1.0e-4, 1.0e-2]}
weight_decay: {log: [1.0e-8, 1.0e-3]}
