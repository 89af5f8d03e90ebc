# Inherited by every model on this base class.
embedding_size: 64        # (int) Size d of the user and item embeddings.
loss_type: BPR            # (str) BPR, log, squared, hinge, softmax or rank_hinge.
margin: 1.0               # (float) Of hinge and rank_hinge.
