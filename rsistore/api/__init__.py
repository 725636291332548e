"""What `import rsistore` offers. The names are public there, and not here."""
