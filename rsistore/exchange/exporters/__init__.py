"""Writing a campaign in the formats of other tools."""
