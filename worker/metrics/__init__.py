"""Prometheus metrics. Every worker serves the same figures, which are the whole fleet's."""
