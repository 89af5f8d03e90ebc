"""A run as a whole: starting it, resuming it, and using it afterwards."""
