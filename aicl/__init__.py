"""Active in-context labelling as a library: images and arrays in, picks and predictions out."""
