"""Retraining an encoder for class-conditioned contrastive invariance (CCI)."""
