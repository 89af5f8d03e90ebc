# The protocol of the SA-NCF paper, section 4.3.

# Evaluation
eval_args:
  split: {LS: valid_and_test}           # Each user's last item is for test, the one before for validation.
  order: TO
  group_by: user
  mode: {valid: uni100, test: uni100}
eval_seed: 2020                         # (int) Fixes the negatives, the order of ties and any random split.
time_ties: random                       # The order of rows with one time: random, or that of the file.
rm_dup_inter: first                     # Which row of a repeated user-item pair counts: first or last.
metrics: [Hit, NDCG]
topk: [10]
valid_metric: NDCG@10

# Training
epochs: 500
eval_step: 5
stopping_step: 5                        # Validations without a better score: 25 epochs.
learner: adam
learning_rate: 0.001
weight_decay: 1.0e-8
train_batch_size: 512                   # Counts triples: 256 positives with 2 negatives each.
train_neg_sample_args:
  distribution: uniform
  sample_num: 2
