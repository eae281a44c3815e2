"""What operators and managers can set, and the names of the jobs."""
