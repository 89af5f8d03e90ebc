"""Everything that plugs into RecBole or repairs it."""
