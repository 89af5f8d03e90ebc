embedding_size: 64        # (int) Size d of the user and item embeddings.
temperature: 0.1          # (float) It divides the cosines in the loss.
n_negatives: 1024         # (int) Items drawn for each batch, which all of its rows share.
average_epochs: 0.0       # (float) Evaluate a moving average of the embeddings over so many epochs.
train_batch_size: 4096
train_neg_sample_args: ~
learning_rate: 0.01
weight_decay: 1.0e-7
