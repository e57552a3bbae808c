"""Schedules: messages sent at cron times or fixed intervals."""
