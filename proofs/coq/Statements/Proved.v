(** The kinds of claim that the checker proves. [Main.check_sound] concludes [true_of net p]. *)

From Lip Require Export Statements.Radii Statements.Slopes Statements.Contraction.

Inductive proved :=
| Lipschitz (c : claim)
| AtMost (c required : claim)   (* and the upper bound that a user requires, for the user's own question *)
| Exceeds (c required : claim)  (* or that this bound is false *)
| Radii (c : radii)
| Sensitivities (constants : list claim) (tables : list table)
| Safety (c : loop_claim)
| Contraction (c : contraction).

Definition true_of (net : network) (p : proved) : Prop :=
  match p with
  | Lipschitz c => holds net c
  | AtMost c required => holds net c /\ upper_bound_holds net required
  | Exceeds c required => holds net c /\ ~ upper_bound_holds net required
  | Radii c => radii_hold net c
  | Sensitivities constants tables => Forall (holds net) constants /\ Forall (table_holds net) tables
  | Safety c => loop_holds net c
  | Contraction c => contraction_holds net c
  end.
