"""The steps of a sync, as plain functions."""
