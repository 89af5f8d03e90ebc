# SANCF has the options of MLP, and the same defaults.
