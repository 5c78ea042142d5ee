"""From users' tables to validated, integer-coded batches."""
