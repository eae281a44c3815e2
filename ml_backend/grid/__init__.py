"""Reviewing a page of images at a time: choosing a page, and saving it as annotations."""
