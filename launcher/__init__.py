"""inkdry: nobody reads a file until the ink is dry."""

__version__ = "0.1.0"
