"""Tool paths: straight lines of the tool, followed by IK, timed and proved."""
