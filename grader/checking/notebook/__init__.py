"""The three steps as a running notebook uses them."""
