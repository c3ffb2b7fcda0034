"""What can be done with a selection of profiles, from an archive or from local files."""
