# SA-NCF, the NCF family and the strong baselines, each with the same number of trials.
models:
  SANCF: {preset: tuned}
  NCF: &as_the_presets {train_batch_size: 4096, eval_step: 2, stopping_step: 3}
  GMF: *as_the_presets
  TowerMLP: *as_the_presets
  BPR: {preset: tuned}
  SoftmaxMF: {average_epochs: 2, eval_step: 2, stopping_step: 3}
  XSimGCL: {stopping_step: 3}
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
