"""MoveIt's requests for plans, inverse kinematics and validity, on plain records."""
