# `make` checks the proof and its axioms, and builds build/lipcheck-verified. `make coq/Rules/Tree.vo` checks one file.
SOURCES := $(wildcard coq/*.v coq/*/*.v)
COQ := -Q coq Lip

.PHONY: all certificates clean
.DELETE_ON_ERROR:

all: build/axioms.txt build/lipcheck-verified

%.vo: %.v
	coqc $(COQ) -noglob $<

# coqc succeeds on Admitted, so compare the first word of each unindented line that Print Assumptions writes.
build/axioms.txt: Assumptions.v axioms.txt $(SOURCES:.v=.vo)
	coqc $(COQ) -noglob $< > build/assumptions.log
	grep -o '^[^ ]\+' build/assumptions.log | LC_ALL=C sort > $@
	diff axioms.txt $@

# The warnings are about opaque proofs and the axioms of the reals, neither of which the program runs.
build/checker.ml: ocaml/Extract.v coq/Main.vo
	coqc $(COQ) -noglob -w -extraction $<

build/lipcheck-verified: $(wildcard ocaml/*.ml) build/checker.ml build/axioms.txt
	cp ocaml/*.ml build
	cd build && ocamlfind ocamlopt -inline 100 -w -a -package zarith,yojson,sha -linkpkg \
	  runtime.ml checker.mli checker.ml network.ml main.ml -o lipcheck-verified.new && mv lipcheck-verified.new lipcheck-verified

# Slow: the verified checker on every piecewise-linear certificate in certificates/.
certificates: all
	cd .. && python -m tests.proofs.stored certificates

clean:
	rm -rf build
	find . \( -name '*.vo' -o -name '*.vo[ks]' -o -name '.*.aux' -o -name '.*.cache' \) -delete

build/dependencies: $(SOURCES)
	@mkdir -p build
	@coqdep $(COQ) $(SOURCES) > $@.$$$$ && mv $@.$$$$ $@

include build/dependencies
