# Laid over paper.yaml: the same split and training, ranked against all items.
eval_args:
  mode: {valid: full, test: full}
