"""From scores to figures and decisions."""
