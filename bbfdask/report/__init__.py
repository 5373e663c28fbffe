"""Figures, the HTML page and the text summary."""
