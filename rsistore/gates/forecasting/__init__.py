"""What a plan can show, by formula and by simulation with the real gates."""
