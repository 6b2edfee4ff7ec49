"""Hand-offs in memory that the caller provides."""
