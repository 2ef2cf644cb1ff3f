(** Statements/Operators.v means what it should: blocks add up, and small convolutions have their known matrices. *)

From Coq Require Import Permutation Lra.
From Lip Require Import Statements.Operators.

Theorem blocks_add_up blocks i x :
  wdot (block_rows blocks i) x = fold_right (fun b sum => wdot (block_row b i) x + sum) 0 blocks.
Proof.
  assert (Order : forall r s, Permutation r s -> wdot r x = wdot s x)
    by (induction 1 as [|[]|[] []|]; simpl; lra).
  transitivity (wdot (flat_map (fun b => block_row b i) blocks) x).
  - apply Order. unfold block_rows. set (r := match blocks with [_] => _ | _ => _ end).
    replace (flat_map _ blocks) with r by (destruct blocks as [|? []]; simpl; now rewrite ?app_nil_r).
    destruct (in_order 0 r); [easy|apply Permutation_sym, Columns.Permuted_sort].
  - induction blocks as [|b blocks IH]; [easy|]. simpl. rewrite <- IH.
    induction (block_row b i) as [|[]]; simpl; lra.
Qed.

Local Open Scope nat_scope.

(** Three taps on five positions, with stride 2 and padding 1. Each pair is (column, coefficient). *)
Example strided : map (convolution_entries 1 1 1 false [Axis 5 3 3 2 1 1]) [0; 1; 2]
  = [[(0, 1); (1, 2)]; [(1, 0); (2, 1); (3, 2)]; [(3, 0); (4, 1)]].
Proof. reflexivity. Qed.

Example transposed : map (convolution_entries 1 1 1 true [Axis 5 3 3 2 1 1]) [0; 1; 2; 3; 4]
  = [[(0, 1)]; [(1, 0); (0, 2)]; [(1, 1)]; [(2, 0); (1, 2)]; [(2, 1)]].
Proof. reflexivity. Qed.

(** A 2 by 2 kernel on two 3 by 3 channels, each with a filter of its own: the last window of the second filter. *)
Example grouped : convolution_entries 2 2 2 false [Axis 3 2 2 1 1 0; Axis 3 2 2 1 1 0] 7
  = [(13, 4); (14, 5); (16, 6); (17, 7)].
Proof. reflexivity. Qed.
