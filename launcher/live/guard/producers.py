"""The earlier name of `Obstacles`."""

from launcher.live.guard.obstacles import Obstacles

World = Obstacles
