"""Completing and refreshing fixture files in place."""
