# Chosen on the validation data of Gourmet Food: see docs/preset.md.
n_layers: 3
hadamard_input: True
layer_freedom: 0.0016
loss_type: softmax
learning_rate: 0.0091
weight_decay: 0.0
total_weight_decay: 2.0
average_epochs: 3.5
train_batch_size: 4096                  # 1,024 positives
train_neg_sample_args: {sample_num: 4}
eval_step: 2
stopping_step: 3
stopping_batches: 300                   # On small data, six epochs are too few steps.
