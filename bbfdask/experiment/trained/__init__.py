"""Using a trained system: from a workspace, a model file or a name to a decision."""
