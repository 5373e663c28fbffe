"""Utterances, protocols, lists and audio."""
