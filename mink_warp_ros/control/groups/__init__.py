"""The groups of one model: which links are whose, and turns at the joints that they share."""
