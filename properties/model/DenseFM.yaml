embedding_size: 64        # (int) Size d of the user and item embeddings.
n_factors: 10             # (int) Factors for each of the 2d inputs.
