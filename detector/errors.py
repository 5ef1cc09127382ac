"""Failures a user can act on. Each message names the place, the cause and the mend, on one line."""


class DetectorError(Exception):
    """Something outside the user's input went wrong, such as a broker that cannot be reached."""

    exit_status = 1


class UsageError(DetectorError, ValueError):
    """Bad usage, bad configuration or unreadable input."""

    exit_status = 2
