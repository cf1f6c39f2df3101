"""A formula as a graph of typed steps, and the evaluation of any region of its outputs."""
