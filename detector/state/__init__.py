"""What the live pass remembers: keyed tables, aggregators and the clock, as named arrays."""
