"""The topics, services and actions of `ik_node`: one file for each entry of `FEATURES`."""
