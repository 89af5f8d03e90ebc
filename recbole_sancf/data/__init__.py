"""From files to train, validation and test rows."""
