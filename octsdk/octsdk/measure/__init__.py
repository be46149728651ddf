"""From surfaces to numbers, and whether to trust them."""
