"""The cases to run: read from fixture files, or generated from an op's definition."""
