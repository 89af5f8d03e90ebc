embedding_size: 64        # (int) Size d of the user and item embeddings. Hidden layers are 2d wide.
n_layers: 20              # (int) Depth. It counts the output layer, so 20 means 19 hidden layers.
dropout_prob: 0.0         # (float) Dropout after each hidden layer.
hadamard_input: False     # (bool) Feed [p; q; p * q] to the first layer, instead of [p; q].
record_importance: False  # (bool) After each epoch, count which layer the training pairs attend to most.
