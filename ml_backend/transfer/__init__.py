"""Moving labels into a project and out of it."""
