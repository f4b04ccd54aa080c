"""An action from its start to its end, and the processes and build tools around it."""
