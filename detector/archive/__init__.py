"""Judged clicks and conversions on disk. docs/archive.md describes the folder."""
