"""What the readers of several corpus formats share."""
