"""The job that reads Label Studio into the store, and carries out what `planning` has decided."""
