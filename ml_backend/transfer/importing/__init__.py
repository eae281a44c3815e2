"""Turning a folder of images into tasks."""
