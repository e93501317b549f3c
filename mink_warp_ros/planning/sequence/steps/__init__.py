"""The steps of a sequence. Each plans some legs, and offers its ways one by one."""
