"""What each op means, told from the definitions that the verifier runs."""
