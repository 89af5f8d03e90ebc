# Everything else is as in RecBole's own property files.
fixed_negatives: False                  # True gives every model the same sampled negatives in the test.
