"""An experiment's folder: its settings, its work folder and its budget."""
