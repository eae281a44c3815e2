"""How processes hear of new jobs and share the LMM's rate limit: alone, or through Redis.

Jobs, claims and spend are in the store, so Redis holds nothing that has to survive a restart.
"""
