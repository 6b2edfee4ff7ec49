"""This folder leads PYTHONPATH during a run, so that every Python runs its sitecustomize."""
