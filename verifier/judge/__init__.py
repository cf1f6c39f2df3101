"""Comparing outputs with the reference, and explaining a mismatch. Nothing here runs a kernel."""
