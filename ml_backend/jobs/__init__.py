"""The worker's jobs. Each compares what is with what should be and does the difference, so any can be repeated."""
