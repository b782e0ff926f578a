"""Lockstep's Python code."""
