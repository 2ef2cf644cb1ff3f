(** Extraction of [Main.check]. Each directive here replaces a Coq definition with OCaml code, and is trusted.

    Indices become OCaml's int: each is bounded by a size of the network or of the certificate. Integers become
    Zarith's. The standard library supplies most of these directives. *)

From Coq Require Import ExtrOcamlBasic ExtrOcamlNatInt ExtrOcamlZBigInt ExtrOcamlNativeString.

(* Of two equal names, the one that is loaded first keeps its spelling. The code beside this file uses the statements'. *)
From Lip Require Statements.Operators.
From Lip Require Printing.
From Lip Require Import Main.

(* The optimiser may move a computation under a function, where it would be repeated. *)
Unset Extraction Optimize.

Extract Inlined Constant memo => "Runtime.memo".
Extract Inlined Constant of_list => "Runtime.of_list".
Extract Inlined Constant combination => "Runtime.combination".
Extract Inlined Constant cached => "Runtime.cached".
Extract Inlined Constant zvector => "Runtime.zvector".
Extract Inlined Constant parallel => "Processes.parallel".

Extract Inductive packed => "Matrices.packed" ["Matrices.pack"] "(fun f a -> Matrices.(f a.height a.row_at))".
Extract Inlined Constant matvec => "Matrices.matvec".
Extract Inlined Constant vecmat => "Matrices.vecmat".
Extract Inlined Constant sparse_vecmat => "Matrices.sparse_vecmat".

Extract Inlined Constant fst => "Stdlib.fst".
Extract Inlined Constant snd => "Stdlib.snd".
Extract Inlined Constant length => "Stdlib.List.length".
Extract Inlined Constant map => "Runtime.map".

Extract Inlined Constant Nat.add => "(+)".
Extract Inlined Constant Nat.mul => "( * )".
Extract Inlined Constant Nat.sub => "(fun n m -> if n > m then n - m else 0)".
Extract Inlined Constant Init.Nat.add => "(+)".
Extract Inlined Constant Init.Nat.mul => "( * )".
Extract Inlined Constant Init.Nat.sub => "(fun n m -> if n > m then n - m else 0)".
Extract Inlined Constant Nat.div => "(fun n m -> if m = 0 then 0 else n / m)".
Extract Inlined Constant Nat.modulo => "(fun n m -> if m = 0 then n else n mod m)".
Extract Inlined Constant Nat.max => "Stdlib.Int.max".
Extract Inlined Constant Nat.min => "Stdlib.Int.min".
Extract Inlined Constant Nat.eqb => "(fun (n : int) m -> n = m)".
Extract Inlined Constant Nat.leb => "(fun (n : int) m -> n <= m)".
Extract Inlined Constant Nat.ltb => "(fun (n : int) m -> n < m)".
Extract Constant Nat.compare => "fun (n : int) m -> if n = m then Eq else if n < m then Lt else Gt".

Extract Inlined Constant Z.of_nat => "Runtime.Z.of_int".
Extract Constant Z.to_nat => "fun n -> Stdlib.Int.max 0 (Runtime.Z.to_int n)".
Extract Inlined Constant Z.leb => "Runtime.Z.leq".
Extract Inlined Constant Z.ltb => "Runtime.Z.lt".
Extract Inlined Constant Z.gcd => "Runtime.Z.gcd".
Extract Constant Z.ggcd =>
  "Runtime.Z.(fun a b -> let g = gcd a b in if sign g = 0 then (g, (a, b)) else (g, (div a g, div b g)))".
Extract Constant Z.pow => "Runtime.Z.(fun a b -> if sign b < 0 then zero else pow a (to_int b))".
Extract Constant Z.sqrt => "Runtime.Z.(fun a -> if sign a < 0 then zero else sqrt a)".
Extract Constant Z.log2 => "Runtime.Z.(fun a -> if sign a <= 0 then zero else of_int (log2 a))".
Extract Constant Ascii.N_of_ascii => "fun c -> Runtime.Z.of_int (Stdlib.Char.code c)".

Extraction "build/checker.ml" Operators.block_rows check Printing.print_proved.
