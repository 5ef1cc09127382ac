"""What each publisher is owed for a period, and whether to pay it."""
