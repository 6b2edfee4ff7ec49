"""Pipe, Queue, Broadcast and Latest, on src/channel/."""
