"""The arithmetics that evaluate a graph, and the error analysis that primitives share."""
