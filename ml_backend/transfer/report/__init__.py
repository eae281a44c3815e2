"""The quality report: one page that stands alone."""
