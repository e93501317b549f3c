"""Traced code: decides whether a robot may move, and the reason that its status gives."""
