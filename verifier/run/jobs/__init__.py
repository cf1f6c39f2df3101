"""Sharing the work of one `verify` among processes."""
