"""The files of annotation tools and benchmarks. Each reader is registered in ANNOTATIONS."""
