"""Databases as earlier versions left them, which every later version must open."""
