"""The steps that formulas are made of. Each is one definition, which holds all its rules."""
