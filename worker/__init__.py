"""The Celery app and what surrounds it: settings, logs, embedded mode."""
