"""What a plan can show, by simulation with the real gates."""
