(** The Makefile compares what this prints with axioms.txt, so an [Admitted] or a new axiom fails the build. *)

From Lip Require Import Main Example UnitExamples DerivedExamples LoopExamples.

Definition everything :=
  (check_sound, the_constant_is_three, a_smaller_bound_is_rejected, a_smaller_bound_is_false,
    a_greater_lower_bound_is_false, tanh_has_the_constant_one, a_weight_is_the_root_of_two,
    a_square_is_flatter_on_a_ball, that_bound_is_false_on_the_box, a_pole_allows_no_bound,
    the_class_holds_within_a_quarter, a_half_is_too_far, the_function_never_falls, that_it_never_rises_is_false,
    the_loop_is_safe, a_smaller_ultimate_bound_is_false, a_smaller_rate_is_false, the_loop_contracts,
    a_smaller_step_rate_is_false).

Print Assumptions everything.
