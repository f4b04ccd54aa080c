"""The log: records, writer, reader and bundles."""
