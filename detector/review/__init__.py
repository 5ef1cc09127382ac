"""The second pass: with hindsight, cohorts and conversions, it decides the money."""
