"""Traced: capsules in the cell's world, and the gaps between two arms."""
