"""Saves Google Cloud Profiler profiles to a bucket that you own."""
