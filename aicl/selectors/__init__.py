"""The built-in ways to choose a round of picks. Each is a `Selector`, registered in setup.cfg."""
