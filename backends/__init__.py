"""Implementations under test. Nothing here may import the reference."""
