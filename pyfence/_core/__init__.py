"""What every class stands on: the backend, errors, orders, timeouts, buffers and handles."""
