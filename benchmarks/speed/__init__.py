"""The speed benchmarks: what is run, and how it is measured."""
