"""The measurements of docs/performance.md. Peers import this package too, so it imports nothing."""
