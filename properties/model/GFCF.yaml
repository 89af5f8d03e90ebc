rank: 256                 # (int) The singular vectors of the low-pass filter.
alpha: 0.3                # (float) The weight of that filter.
