# Table 3 of the SA-NCF paper: seconds per epoch and parameters. Three epochs say nothing of accuracy.
models:
  MF-BPR: {model: BPR}
  FM: {model: DenseFM}
  CML:
  MLP (Tower): {model: TowerMLP}
  JRL (Tower): {model: JRL}
  NeuMF: {model: NCF}
  ConvNCF: {model: ONCF}
  MLP:
    vary: {n_layers: [3, 12, 20]}
  SA-NCF:
    model: SANCF
    vary: {n_layers: [3, 12, 20]}

datasets:
  - yelp-2018
  - yahoo-r3
  - amazon-movies-tv
  - amazon-cds-vinyl
  - amazon-grocery-gourmet-food
  - amazon-video-games

time_ties: file
epochs: 3
eval_step: 0
seeds: 1
workers: 1   # No other run disturbs the clock.
