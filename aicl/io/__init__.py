"""Reading the files that users have: images and tables."""
