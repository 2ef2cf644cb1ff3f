"""The command lipcheck: parse the command line, check, print, and choose the exit code. Trusted."""
