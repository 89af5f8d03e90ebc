embedding_size: 64        # (int) Size d of the user and item embeddings. Hidden layers are 2d wide.
n_layers: 20              # (int) Depth. It counts the output layer, so 20 means 19 hidden layers.
dropout_prob: 0.0         # (float) Dropout after each hidden layer.
hadamard_input: False     # (bool) Feed [p; q; p * q] to the first layer, instead of [p; q].
record_importance: False  # (bool) After each epoch, count which layer the training pairs attend to most.

preset: ~                 # (str) tuned: the model at its best. It sets the options below, and others.
layer_freedom: ~          # (float) Start as the dot product p . q, and let the layers leave it at this rate.
total_weight_decay: 0.0   # (float) Divided by the number of training rows, and added to weight_decay.
average_epochs: 0.0       # (float) Evaluate a moving average of the embeddings over so many epochs.
stopping_batches: 0       # (int) Early stopping waits at least so many batches for a gain.
