import hashlib
import json


def fingerprint(*values: object) -> str:
    """A short name for some JSON-like values that changes when they do."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:24]
