"""Invented services, and the profiles that Google's agents would upload for them."""
