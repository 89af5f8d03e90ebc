embedding_size: 64        # (int) Size d of the tower's embeddings.
mf_embedding_size: ~      # (int) Size of GMF's embeddings, if it is not d.
n_layers: 3               # (int) Depth of the tower, counting the output layer.
dropout_prob: 0.0         # (float) Dropout after each hidden layer.

# Pretraining. With these paths, the learner defaults to sgd.
mf_pretrain_path: ~       # (str) The run folder of a GMF.
mlp_pretrain_path: ~      # (str) The run folder of a TowerMLP.
alpha: 0.5                # (float) The first score is alpha * GMF + (1 - alpha) * TowerMLP.
