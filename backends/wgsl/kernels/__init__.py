"""The bundled WGSL kernels: their templates, and the choice of route for each call."""
