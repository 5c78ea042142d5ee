"""What all routes share: their declaration, tokens, limits and answers."""
