"""The Label Studio ML backend: a web process that answers at once, and a worker that does the slow part."""
