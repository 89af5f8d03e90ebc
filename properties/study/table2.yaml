# Table 2 of the SA-NCF paper at its default settings, with three further baselines.
# --space=paper adds the paper's search over L2 and dropout.
models:
  MF-BPR: {model: BPR}
  FM: {model: DenseFM}
  CML:
  MLP (Tower): {model: TowerMLP}
  JRL (Tower): {model: JRL}
  NeuMF: {model: NCF}
  ConvNCF: {model: ONCF}
  MLP:
    vary: {n_layers: [3, 12, 20, 24]}
  SA-NCF:
    model: SANCF
    vary: {n_layers: [3, 12, 20, 24]}
  Pop:
  EASE:
  LightGCN: {train_batch_size: 2048}   # RecBole's default. Each of its steps covers the whole graph.

datasets:
  - yelp-2018
  - yahoo-r3
  - amazon-movies-tv
  - amazon-cds-vinyl
  - amazon-grocery-gourmet-food
  - amazon-video-games

metrics: [Hit, NDCG, PaperNDCG]
time_ties: file   # The paper's numbers need it.
seeds: 3
