# `make` checks the proof and builds build/lipcheck-verified. `make coq/Rules/Tree.vo` checks one file.
SOURCES := $(wildcard coq/*.v coq/*/*.v)
COQ := -Q coq Lip

all: $(SOURCES:.v=.vo)

%.vo: %.v
	coqc $(COQ) -noglob $<

build/dependencies: $(SOURCES)
	@mkdir -p build
	@coqdep $(COQ) $(SOURCES) > $@.$$$$ && mv $@.$$$$ $@

include build/dependencies
