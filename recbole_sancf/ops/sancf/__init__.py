"""SA-NCF's equations: `reference` states them, `fused` is faster on a CPU, and `cuda` on a GPU."""
