"""The trusted kernel: (network, certificate) -> proved claim, or `Rejected`.

Start at `verify.py`. Each rule's argument is in proofs/README.md. No float takes part in a decision.
"""
