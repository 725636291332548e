"""Decision rules. Each is pure and versioned, so that a verdict replays from its receipts."""
