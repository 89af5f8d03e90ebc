temperature: {log: [0.05, 0.5]}
learning_rate: {log: [1.0e-3, 3.0e-2]}
weight_decay: {log: [1.0e-9, 1.0e-5]}
