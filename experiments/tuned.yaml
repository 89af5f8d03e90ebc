# The three tuned presets, beside two strong baselines.
models:
  BPR: {preset: tuned}
  SANCF: {preset: tuned}
  MLP: {preset: tuned}
  EASE: {space: {reg_weight: [100.0, 300.0, 1000.0, 3000.0]}}
  LightGCN: {train_batch_size: 2048}
datasets: [amazon-grocery-gourmet-food, amazon-video-games, ml-100k]
time_ties: file
space: {}   # Only EASE is searched.
