"""The coordinator, its guard and its recorder: all that runs during a build."""
