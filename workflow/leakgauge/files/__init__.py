"""A user's table in, and outputs in and out."""
