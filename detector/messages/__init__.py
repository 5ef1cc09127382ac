"""Flags, incidents, totals and metrics as JSON, for every output alike."""
