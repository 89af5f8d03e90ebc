"""Candidates, ranking and metrics."""
