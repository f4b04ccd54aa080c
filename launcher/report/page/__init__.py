"""The report as one HTML page. Findings are in its markup; scripts draw the rest from compressed tables."""
