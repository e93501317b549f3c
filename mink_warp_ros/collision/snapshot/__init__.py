"""The immutable state of a scene, and the host code that packs it into tables at each edit."""
