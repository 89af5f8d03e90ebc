embedding_size: 64        # (int) Size d of the user and item embeddings.
