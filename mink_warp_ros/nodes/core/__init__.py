"""The parts that `Context` builds, and that the features share."""
