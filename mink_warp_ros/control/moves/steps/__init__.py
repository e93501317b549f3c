"""What a move does while the arm rests: grippers, edits of the scene, and waits."""
