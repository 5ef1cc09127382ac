"""Results for people: terminal summaries, the HTML report, and grading against labels."""
