embedding_size: 64        # (int) Size d of the user and item embeddings.
n_layers: 6               # (int) Convolutions. There are fewer if the map shrinks to one cell before.
n_channels: 32            # (int) Of each convolution.
dropout_prob: 0.0         # (float) Dropout before the output layer.
