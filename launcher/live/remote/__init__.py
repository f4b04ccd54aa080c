"""The coordinator on a worker of a distributed build."""
