"""Ways to get a replicate's predictions. `choice.py` lists them and picks one."""
