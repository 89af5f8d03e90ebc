embedding_size: 64        # (int) Size d of the user and item embeddings.
n_layers: 3               # (int) Depth, counting the output layer. Hidden layers are 2d, d, d/2, ... wide.
dropout_prob: 0.0         # (float) Dropout after each hidden layer.
