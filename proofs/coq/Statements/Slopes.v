(** What an accepted table of signed slopes means: [table_holds], at the end of this file. Statement.v defines
    networks and domains. *)

From Lip Require Export Statement.

(** One output in one input. A slope is [units] times the change of the output over that of the input. *)
Record slope_entry := {
  of_output : nat; in_input : nat; units : Q;
  least_slope : Q; most_slope : Q;
  steepest_lower : Q; steepest_upper : Q;  (* bounds on the largest magnitude of a slope *)
  never_falls : bool; never_rises : bool; does_fall : bool; does_rise : bool }.

(** Of [table_domain], only the hull and the ball matter, with the ball's norm and weighting. *)
Record table := { table_domain : claim; slope_entries : list slope_entry }.

Section Entry.
  Variables (net : network) (d : claim) (e : slope_entry).

  (** y is x with a larger input i. Both lie in the domain. *)
  Definition raises (i : nat) (b : nat -> vector) (x y : vector) : Prop :=
    possible_biases net b /\ in_domain d [hull d] x /\ in_domain d [hull d] y /\
    x i < y i /\ forall j, j <> i -> x j = y j.

  Definition in_every_pair (property : R -> R -> Prop) : Prop := forall b x y, raises (in_input e) b x y ->
    property (evaluate net b y (of_output e) - evaluate net b x (of_output e)) (y (in_input e) - x (in_input e)).

  Definition in_some_pair (property : R -> R -> Prop) : Prop := exists b x y, raises (in_input e) b x y /\
    property (evaluate net b y (of_output e) - evaluate net b x (of_output e)) (y (in_input e) - x (in_input e)).

  Definition slope_of (rise run : R) : R := Q2R (units e) * (rise / run).

  Definition entry_holds : Prop :=
    in_every_pair (fun rise run => Q2R (least_slope e) <= slope_of rise run <= Q2R (most_slope e) /\
                                   Rabs (slope_of rise run) <= Q2R (steepest_upper e)) /\
    (Q2R (steepest_lower e) <= 0 \/ in_some_pair (fun rise run =>
      Q2R (steepest_lower e) <= Rabs (slope_of rise run))) /\
    (never_falls e = true -> in_every_pair (fun rise _ => 0 <= rise)) /\
    (never_rises e = true -> in_every_pair (fun rise _ => rise <= 0)) /\
    (does_fall e = true -> in_some_pair (fun rise _ => rise < 0)) /\
    (does_rise e = true -> in_some_pair (fun rise _ => 0 < rise)).
End Entry.

Definition table_holds (net : network) (t : table) : Prop :=
  Forall (entry_holds net (table_domain t)) (slope_entries t).
