"""Looking into a verdict, and overturning it."""
