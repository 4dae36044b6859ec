"""What users call: the only place where kernels and pipeline meet."""
