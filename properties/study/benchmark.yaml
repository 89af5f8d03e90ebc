# SA-NCF, the NCF family and the strong baselines, each with the same number of trials.
models:
  SANCF: {preset: tuned}
  NCF:
  GMF:
  TowerMLP:
  BPR: {preset: tuned}
  SoftmaxMF:
  XSimGCL:
  IALS: {epochs: 16}
  EASE:
  GFCF:
  RP3beta:
  ItemKNN:
  Pop:

epochs: 100
trials: 20
seeds: 3
fast_first: True
