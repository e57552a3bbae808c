"""Whole applications under faults and over time. docs/faults.md says how to run them."""
