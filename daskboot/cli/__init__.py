"""The command line: options in, text out. Heavy libraries are imported only once a command runs."""
