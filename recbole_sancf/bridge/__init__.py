"""Registration with RecBole, its configuration, and the only place that repairs it."""
