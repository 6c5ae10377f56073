"""Holds the cost of small networks to recorded figures. docs/performance.md describes it."""
