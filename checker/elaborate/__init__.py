"""From a solver's draft to a certificate, and on to a sealed one. Untrusted: the kernel checks the result."""

DRAFT = "draft-2"
