"""Batches, steps, trainers and checkpoints."""
