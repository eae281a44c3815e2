"""The parts of a saved model. `aicl.model` puts them together."""
