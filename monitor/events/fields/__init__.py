"""What the values in each kind of field mean."""
