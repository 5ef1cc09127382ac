"""From clicks to verdicts. No I/O and no wall clock: the same clicks always get the same verdicts."""
