"""The HTTP side: the routes that Label Studio calls, and those that the CLI does."""
