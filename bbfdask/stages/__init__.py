"""The kinds of cached step that systems are made of, and the steps and settings that they share."""
