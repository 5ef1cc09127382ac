"""The market scenario: days of messy traffic, with placements, conversions and who is guilty."""
