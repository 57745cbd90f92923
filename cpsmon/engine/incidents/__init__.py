"""From evidence to incidents, and from incidents to the alerts that announce them."""
