"""Deciding what a project needs. Every function here goes from its state to wanted writes, and does none of them."""
