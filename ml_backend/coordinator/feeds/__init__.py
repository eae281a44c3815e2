"""For each heavy lane, which message a project sends next and what follows from its outcome."""
