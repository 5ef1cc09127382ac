"""What a run came to, gathered in bounded memory for a report to show."""
