"""Running WGSL: plans, and the devices that execute them."""
