"""The auditor's report: one HTML page about certificates that have just been sealed and checked, and its bundle.

task.py       from certificates and requirements to the files that are written
page.py       the page; statement.py, derived.py and shape.py give its parts
exhibits.py   the files and options of each check, without this machine's paths
trusted.py    the checker's source, and the libraries that a check needs
bundle.py     the archive
"""
