"""The heavy work. Each function goes from a small message to rows in the store, and can safely be repeated."""
