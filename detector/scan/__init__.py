"""A pass over stored clicks, and the recording of its verdicts."""
