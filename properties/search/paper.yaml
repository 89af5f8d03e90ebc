# The grid of the SA-NCF paper, section 4.3.2.
weight_decay: [1.0e-4, 1.0e-6, 1.0e-8]
dropout_prob: [0.0, 0.1, 0.2]
