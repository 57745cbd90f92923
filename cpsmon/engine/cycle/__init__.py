"""The costly work that is done once a cycle: peer models, trees, consistency and coalitions."""
