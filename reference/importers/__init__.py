"""Turning what other frameworks compute into the graph that formulas give."""
