"""Benchmarks on labelled data sets, through the same code as the service."""
