"""Shared memory that lives as long as any process holds it, on src/shm/."""
