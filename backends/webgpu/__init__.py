"""The devices that execute WGSL plans."""
