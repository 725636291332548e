"""The commands that run a campaign, from `start` to `holdout`."""
