"""The parts of scripts/bench, whose `--help` gives the method."""
