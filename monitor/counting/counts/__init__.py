"""Integer counts, the signed changes that move them, and the windows that hold them."""
