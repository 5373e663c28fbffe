"""Boosted Binary Features on arrays: the feature search, boosting and scoring."""
