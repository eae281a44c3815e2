"""The one process that decides what each project needs, and the only one that writes predictions."""
