"""Sagas: typed state that the handlers of several messages share."""
