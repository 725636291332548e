"""What the gateway must know of each API to meter and record it. Nothing here translates."""
