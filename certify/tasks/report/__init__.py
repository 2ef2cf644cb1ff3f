"""The auditor's report: one HTML page about a certificate that has just been sealed and checked."""
