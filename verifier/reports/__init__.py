"""Rendering results. Nothing here judges."""
