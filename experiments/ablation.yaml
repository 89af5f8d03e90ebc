# The tuned SA-NCF, with one thing changed in each row.
models:
  Tuned: {model: SANCF}
  No attention: {model: MLP, layer_freedom: 0.0003, learning_rate: 0.007, average_epochs: 4.0}
  Layers fixed: {model: SANCF, layer_freedom: 1.0e-12}
  Random start: {model: SANCF, layer_freedom: ~}
  No L2: {model: SANCF, total_weight_decay: 0.0}
  No averaging: {model: SANCF, average_epochs: 0.0}
  BPR loss: {model: SANCF, loss_type: BPR, total_weight_decay: 1.0}   # This loss bears half the L2.
preset: tuned
time_ties: file
datasets: [amazon-grocery-gourmet-food]
