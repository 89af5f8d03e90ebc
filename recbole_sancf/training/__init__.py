"""One run: the trainers, the log and the run folder."""
