"""The comparisons. Each function takes the `Workers` and returns a block of the page."""
