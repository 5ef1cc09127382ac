"""A click's fields, where to find them, and how bytes become columns."""
