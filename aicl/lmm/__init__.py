"""Pre-annotation by a large multimodal model: what it is shown, what it answers, and how far to believe it."""
