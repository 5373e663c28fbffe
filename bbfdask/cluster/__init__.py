"""Where workers come from, and running a plan on them. The only package that imports Dask."""
