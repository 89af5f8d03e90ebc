alpha: 1.0                # (float) The power of each transition probability.
beta: 0.3                 # (float) The power of the target's popularity, which divides its weight.
k: 0                      # (int) The largest weights that each item keeps, or 0 for all.
