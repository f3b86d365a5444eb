"""How the shipped models' data is made."""
