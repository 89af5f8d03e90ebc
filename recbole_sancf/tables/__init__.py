"""Reads and writes tables as people save them. Knows nothing of RecBole's classes."""
