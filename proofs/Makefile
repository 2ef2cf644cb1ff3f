# `make` checks the proof and its axioms, and builds build/lipcheck-verified. `make coq/Rules/Tree.vo` checks one file.
SOURCES := $(wildcard coq/*.v coq/*/*.v)
COQ := -Q coq Lip
RUNTIME := words.c runtime.ml matrices.ml processes.ml
OCAML := ocamlfind ocamlopt -g -inline 100 -w -a -package zarith,yojson,sha,unix -linkpkg

DRIVER := network.ml main.ml

.PHONY: all certificates clean
.DELETE_ON_ERROR:

all: build/axioms.txt build/lipcheck-verified build/compare

%.vo: %.v
	coqc $(COQ) -noglob $<

# coqc succeeds on Admitted, so compare the first word of each unindented line that Print Assumptions writes.
build/axioms.txt: Assumptions.v axioms.txt $(SOURCES:.v=.vo)
	coqc $(COQ) -noglob $< > build/assumptions.log
	grep -o '^[^ ]\+' build/assumptions.log | LC_ALL=C sort > $@
	diff axioms.txt $@

# The warnings are about opaque proofs and the axioms of the reals, neither of which the program runs.
build/checker.ml: ocaml/Extract.v coq/Main.vo coq/Printing.vo coq/Statements/Operators.vo
	coqc $(COQ) -noglob -w -extraction $<

build/lipcheck-verified: $(wildcard ocaml/*.ml ocaml/*.c) build/checker.ml build/axioms.txt
	cp ocaml/*.ml ocaml/*.c build
	cd build && $(OCAML) $(RUNTIME) checker.mli checker.ml $(DRIVER) -o lipcheck-verified.new
	mv $@.new $@

# Test the hand-written arrays and products against their Coq definitions.
build/compare: tests/Definitions.v tests/compare.ml coq/Base/Matrices.vo $(RUNTIME:%=ocaml/%) | build/lipcheck-verified
	coqc $(COQ) -noglob -w -extraction $<
	cp tests/compare.ml build
	cd build && $(OCAML) $(RUNTIME) definitions.mli definitions.ml compare.ml -o compare && ./compare

# Slow: the verified checker on every certificate in certificates/ that it covers.
certificates: all
	cd .. && python -m tests.proofs.stored certificates

clean:
	rm -rf build
	find . \( -name '*.vo' -o -name '*.vo[ks]' -o -name '.*.aux' -o -name '.*.cache' \) -delete

build/dependencies: $(SOURCES)
	@mkdir -p build
	@coqdep $(COQ) $(SOURCES) > $@.$$$$ && mv $@.$$$$ $@

include build/dependencies
