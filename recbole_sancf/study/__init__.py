"""Many runs as one piece of work: `compare` and `tune`."""
