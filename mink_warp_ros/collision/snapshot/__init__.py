"""The immutable state of a scene and its packed tables, rebuilt at each edit."""
