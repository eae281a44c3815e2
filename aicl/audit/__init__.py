"""Guarantees about labels, from samples that experts label blind. docs/certification.md gives the argument."""
