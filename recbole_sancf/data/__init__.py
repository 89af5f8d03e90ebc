"""Finding, reading, filtering, splitting and storing a dataset."""
