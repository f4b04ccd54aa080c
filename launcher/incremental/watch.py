"""The old name of `watch_list`."""

from launcher.incremental.watch_list import Watch as Watch
