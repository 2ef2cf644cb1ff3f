"""The trusted kernel: `verify` turns a network and a certificate into a `Theorem`, or raises `Rejected`.

    exact/    arithmetic: integers, rationals, polynomials, semidefiniteness
    model/    what a claim is about: operators, activations, networks, domains, norms
    claim.py  what a certificate says
    rules/    one file per rule; proof.py lists them, and batches.py applies them in bulk

proofs/README.md argues each rule. No rounded number takes part in a decision.
"""
