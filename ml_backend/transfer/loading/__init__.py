"""Turning label files, as people have them, into annotations."""
