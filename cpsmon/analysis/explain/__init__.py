"""Why a subsystem departs from its peers: the features and the regions involved."""
