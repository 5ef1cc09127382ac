"""Checks that need no model. They work from the first click."""
