"""The simulated robot and its controller, and the demo that drives them."""
