"""Text, JSON, SARIF, HTML and trace views of results."""
