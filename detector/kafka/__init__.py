"""Transport only: batch reads and writes, the event-time merge, groups and transactions."""
