# The split of the NGCF and LightGCN papers: 31,668 users and 38,048 items, without time.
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
    origin: https://github.com/gusye1234/LightGCN-PyTorch/tree/master/data/yelp2018
    forms:
      - files: [yelp2018-lightgcn/train.txt, yelp2018-lightgcn/test.txt]
      - files: [yelp2018/train.txt, yelp2018/test.txt]
