"""`move_group`: MoveIt's topics, services and actions, on top of `ik_node`."""
