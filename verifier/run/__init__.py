"""Running cases on backends, each of which lives in a worker process."""
