"""Celery tasks: thin wrappers around the steps in `sync`."""
