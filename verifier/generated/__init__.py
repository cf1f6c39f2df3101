"""Cases that are made from an op's signature: the edge suites, and random ones for fuzzing."""
