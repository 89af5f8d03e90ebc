# Chosen on the validation data of Gourmet Food: see docs/preset.md.
learning_rate: 0.0046
weight_decay: 0.0
total_weight_decay: 0.98
average_epochs: 4.7
train_batch_size: 4096                  # 1,024 positives
train_neg_sample_args: {sample_num: 4}
eval_step: 2
stopping_step: 3
stopping_batches: 300                   # On small data, six epochs are too few steps.
