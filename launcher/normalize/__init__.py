"""What is added to a command and its environment, so that outputs do not depend on the directory or the caller."""
