"""Running messages away from the coordinator: in child processes, or on Celery workers."""
