embedding_size: 64        # (int) Size d of the user and item embeddings.
n_layers: 3               # (int) Products with the graph.
contrast_layer: 1         # (int) The layer that is contrasted with the output.
contrast_weight: 0.05     # (float) Of that contrast in the loss.
temperature: 0.2          # (float) It divides the cosines in the contrast.
noise: 0.1                # (float) The length of the noise that each layer adds to each node in training.
reg_weight: 0.0           # (float) L2 on the output embeddings of a batch.
train_batch_size: 4096
train_neg_sample_args: {distribution: uniform, sample_num: 1}
learning_rate: 0.005
weight_decay: 0.0
eval_step: 1
