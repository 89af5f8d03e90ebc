"""SA-NCF's equations: `reference` states them, and `fused` computes the same faster."""
