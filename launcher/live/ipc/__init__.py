"""What launchers and the coordinator exchange: messages, and shared memory."""
