(** The Coq definitions that ocaml/Extract.v replaces with arrays, extracted as they stand. *)

From Coq Require Import ExtrOcamlBasic ExtrOcamlNatInt ExtrOcamlZBigInt.
From Lip Require Import Base.Matrices.

Extraction "build/definitions.ml" memo cached of_list zvector combination matvec vecmat sparse_vecmat parallel.
