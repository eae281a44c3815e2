"""`aicl demo`: a Label Studio, the backend and a project, all on this machine."""
