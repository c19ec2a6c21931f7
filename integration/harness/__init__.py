"""What the black-box tests, the demo and the benchmark share. The demo uses only the standard library."""
