"""Whole applications under faults and over time. See docs/fault-testing.md."""
