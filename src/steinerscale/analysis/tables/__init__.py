"""The built-in `Analysis` classes. Every module here is found and loaded, so a new one needs no edit elsewhere."""
