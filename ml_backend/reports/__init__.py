"""What the backend tells a manager, as models that the server, the CLI and the console share."""
