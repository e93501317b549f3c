"""Changes to the scene while robots move: their order, their places, and when robots must wait."""
