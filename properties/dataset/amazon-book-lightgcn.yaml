# The split of the NGCF and LightGCN papers: 52,643 users and 91,599 items, without time.
layout: user_lines
benchmark_filename: [train, test]
eval_args: {order: RO, mode: {valid: full, test: full}}
metrics: [Recall, NDCG]
topk: [20]
valid_metric: NDCG@20

about:
  validation_by_pairs: uni100  # for the models that would have to score each pair
  publisher:
    file: train.txt and test.txt
    origin: https://github.com/gusye1234/LightGCN-PyTorch/tree/master/data/amazon-book
    forms:
      - files: [amazon-book-lightgcn/train.txt, amazon-book-lightgcn/test.txt]
      - files: [amazon-book/train.txt, amazon-book/test.txt]
