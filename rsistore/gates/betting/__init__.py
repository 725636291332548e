"""The parts of a betting test: its draws, its bets, the suite guard and the lift's interval."""
