"""The `aicl` command. Most commands only talk to the backend; the others import what is slow when they run."""
