"""The public functions, and their options."""
