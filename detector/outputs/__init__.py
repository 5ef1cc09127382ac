"""Output files: how they are opened, and the scores file."""
