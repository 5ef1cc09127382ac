"""Reading back what `detector run` has published."""
