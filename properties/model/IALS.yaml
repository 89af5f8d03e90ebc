embedding_size: 64        # (int) Size d of the user and item embeddings.
reg_weight: 0.005         # (float) L2, which is scaled by each row's number of pairs.
unobserved_weight: 0.03   # (float) The weight that pulls the score of every pair to 0.
epochs: 16                # (int) Sweeps over users and items.
solver_steps: 2           # (int) Of conjugate gradients, for each row in each sweep.
