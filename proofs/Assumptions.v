(** The Makefile compares what this prints with axioms.txt, so an [Admitted] or a new axiom fails the build. *)

From Lip Require Import Main Example.

Definition everything :=
  (check_sound, the_constant_is_three, a_smaller_bound_is_rejected, a_smaller_bound_is_false,
    a_greater_lower_bound_is_false).

Print Assumptions everything.
