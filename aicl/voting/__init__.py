"""The parts of the vote: its kernel, regression, calibration and start from class names."""
