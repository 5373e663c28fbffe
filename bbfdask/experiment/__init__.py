"""What a run is asked for: its options, lists and usable audio, and its result files."""
