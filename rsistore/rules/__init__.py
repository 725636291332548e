"""What a ledger may say. `protocol` holds the rules; `state` holds what they remember."""
