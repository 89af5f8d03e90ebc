embedding_size: 64        # (int) Size d of the user and item embeddings.
loss_type: BPR            # (str) As in the SA-NCF paper. The loss of the CML paper is rank_hinge.
