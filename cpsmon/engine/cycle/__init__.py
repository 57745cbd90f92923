"""The dear work that is done once a cycle: trees, consistency and coalitions."""
