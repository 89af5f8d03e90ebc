# What the protocols paper and full add to the options of RecBole's BPR.
preset: ~                 # (str) tuned: the model at its best. It sets the options below, and others.
total_weight_decay: 0.0   # (float) Divided by the number of training rows, and added to weight_decay.
average_epochs: 0.0       # (float) Evaluate a moving average of the embeddings over so many epochs.
stopping_batches: 0       # (int) Early stopping waits at least so many batches for a gain.
