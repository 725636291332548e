"""Where a command runs. Each sandbox returns only when all that the command started has ended."""
