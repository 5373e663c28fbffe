"""Running stages on a cluster, with a cache. The only package that imports Dask."""
