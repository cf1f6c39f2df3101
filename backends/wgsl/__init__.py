"""WGSL as text and as plans: the bundled kernels, and launch files. Nothing here runs it."""
