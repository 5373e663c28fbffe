"""Working through many recordings with a trained system: search, group and audit."""
