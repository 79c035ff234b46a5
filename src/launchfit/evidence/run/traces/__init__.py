"""Reads the traces that profilers write into a `Run`.

Each format has a module: `pytorch`, `ncu`, `nsys_csv`, `nsys_sqlite` and `rocprof`. `table` parses their CSV
and `json_stream` their JSON, and `common` builds kernels and sizes from the fields.
"""
