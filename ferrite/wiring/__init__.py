"""Building a host: reading signatures, checking them, and putting the parts together."""
