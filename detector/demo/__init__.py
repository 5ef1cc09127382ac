"""`detector demo`: a simulated day, played and answered in the terminal."""
