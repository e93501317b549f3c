"""What all kernels share: run-time inputs, devices, the limit on size, and cancellation."""
