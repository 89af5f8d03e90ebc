# Trial 1, complete: validation ndcg@10 0.1871
model: BPR
dataset: /project/days.csv
epochs: 3
eval_step: 1
eval_args:
  split:
    LS: valid_and_test
  order: TO
  group_by: user
  mode:
    valid: uni20
    test: uni20
embedding_size: 4
learning_rate: 0.0004390992068188669
weight_decay: 0.00011594440293330424
