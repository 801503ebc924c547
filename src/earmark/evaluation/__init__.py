"""Error rates on labelled lists, and the two papers' experiments."""
