"""Fences, atomics, and arrays of atomics."""
