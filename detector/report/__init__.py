"""Rendering: the terminal summary, the HTML page and the CSV tables."""
