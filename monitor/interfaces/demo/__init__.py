"""The demo: a real model, a fault in its input, and the alert that follows."""
