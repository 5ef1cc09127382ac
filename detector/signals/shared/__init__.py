"""Inputs that several signals and rules use."""
