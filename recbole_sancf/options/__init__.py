"""From flags, config files and property files to `Options`, the one frozen value that describes a run."""
