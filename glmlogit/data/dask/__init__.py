"""The same three steps over the partitions of a Dask frame, which is never gathered."""
