# Inherited by every model on this base class.
embedding_size: 64        # (int) Size of the user and item embeddings.
