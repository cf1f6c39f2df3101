"""Launch files: how to run a user's own WGSL, unmodified."""
