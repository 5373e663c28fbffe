"""The workspace on disk: immutable zarr groups, found by key."""
