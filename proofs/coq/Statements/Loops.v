(** What an accepted claim about a closed loop in discrete time means: [loop_holds], at the end of this file.

    With the states x and the network f, a period is

        u = f(observations(x, p)) + e,        x⁺ = law(x, p', u).

    The parameters p and p' stand for disturbances, noise and unknown constants, and e for rounding errors. *)

From Lip Require Export Statement.

(** * Formulas

    Their values are numbered: first the variables, and then one for each operation. Operands are such numbers. *)

Inductive operation :=
| Number (q : Q) | NumberPi | Plus (i j : nat) | Times (i j : nat) | Apply (f : activation) (i : nat).

Record formulas := { operations : list operation; results : list nat }.

Definition operated (o : operation) (values : list R) : R :=
  match o with
  | Number q => Q2R q
  | NumberPi => PI
  | Plus i j => nth i values 0 + nth j values 0
  | Times i j => nth i values 0 * nth j values 0
  | Apply f i => activated f (nth i values 0)
  end.

Fixpoint all_values (program : list operation) (values : list R) : list R :=
  match program with [] => values | o :: rest => all_values rest (values ++ [operated o values]) end.

Definition results_at (F : formulas) (variables : list R) : vector :=
  fun i => nth (nth i (results F) O) (all_values (operations F) variables) 0.

(** No operation divides by 0, or takes the root or the logarithm of a number that is not positive. *)
Fixpoint computable (program : list operation) (values : list R) : Prop :=
  match program with
  | [] => True
  | o :: rest => (forall c i, o = Apply (Smooth c) i -> defined_at c (nth i values 0)) /\
                 computable rest (values ++ [operated o values])
  end.

(** * Trajectories *)

Definition finite_box := list (Q * Q).
Definition in_finite (box : finite_box) : vector -> Prop := in_box (map (fun e => (Some (fst e), Some (snd e))) box).

Record plant := { states : nat; controls : nat; parameters : finite_box; observations : formulas; law : formulas }.

(** p, p' and e, which may change from each period to the next. *)
Record influence := { on_sensors : vector; on_law : vector; slip : vector }.

Definition first_entries (n : nat) (x : vector) : list R := map x (seq 0 n).

Section Loop.
  Variables (net : network) (P : plant).

  Definition stored_biases (k i : nat) : R := real_value (offset (layer_at net k) i).

  Definition sensor_variables (d : influence) (x : vector) : list R :=
    first_entries (states P) x ++ first_entries (length (parameters P)) (on_sensors d).

  Definition observed (d : influence) (x : vector) : vector := results_at (observations P) (sensor_variables d x).

  Definition law_variables (d : influence) (x : vector) : list R :=
    first_entries (states P) x ++ first_entries (length (parameters P)) (on_law d)
    ++ first_entries (controls P) (fun i => evaluate net stored_biases (observed d x) i + slip d i).

  (** The states at the time t, from x at the time 0. *)
  Fixpoint trajectory (d : nat -> influence) (x : vector) (t : nat) : vector :=
    match t with O => x | S t => results_at (law P) (law_variables (d t) (trajectory d x t)) end.

  Definition period_defined (d : influence) (x : vector) : Prop :=
    computable (operations (observations P)) (sensor_variables d x) /\ defined net stored_biases (observed d x) /\
    computable (operations (law P)) (law_variables d x).
End Loop.

(** * Claims *)

Record loop_claim := {
  loop_plant : plant;
  rounding : list (list interval * list Q);  (* assumed: with the observations in a box, |e| obeys its bounds *)
  start : list finite_box;
  safe : list interval;
  loop_centre : list Q;
  loop_weighting : list row;
  steps : nat; stride_length : nat; settling : nat;
  rate : option Q;
  ultimate : list Q }.

Section Claim.
  Variables (net : network) (c : loop_claim).
  Let P := loop_plant c.

  Definition centre_point : vector := fun i => Q2R (nth i (loop_centre c) 0%Q).
  Definition apart (x y : vector) : R := norm L2 (states P) (apply (loop_weighting c) (minus x y)).
  Definition in_ellipsoid (x : vector) : Prop := apart x centre_point <= 1.

  Definition in_intervals (d : influence) : Prop :=
    in_finite (parameters P) (on_sensors d) /\ in_finite (parameters P) (on_law d).

  Definition allowed (d : influence) (x : vector) : Prop :=
    in_intervals d /\
    forall box bounds i, In (box, bounds) (rounding c) -> in_box box (observed P d x) -> (i < controls P)%nat ->
      Rabs (slip d i) <= Q2R (nth i bounds 0%Q).

  (** A trajectory from the ellipsoid or from a start box is defined and safe at all times. It reaches the ellipsoid,
      is there again after every stride, and stays within the ultimate bound once it has settled. *)
  Definition settles_safely : Prop :=
    forall d x0, let x := trajectory net P d x0 in
      (in_ellipsoid x0 \/ exists box, In box (start c) /\ in_finite box x0) -> (forall t, allowed (d t) (x t)) ->
      (forall t, period_defined net P (d t) (x t) /\ in_box (safe c) (x t)) /\
      (exists t, (t <= steps c)%nat /\ forall k, in_ellipsoid (x (t + k * stride_length c)%nat)) /\
      forall t i, (steps c + settling c <= t)%nat -> (i < states P)%nat ->
        Rabs (x t i - centre_point i) <= Q2R (nth i (ultimate c) 0%Q).

  (** With the same parameters and e = 0, a stride brings two states of the ellipsoid closer by the factor r. *)
  Definition contracts (r : R) : Prop :=
    forall d x y, (forall t, in_intervals (d t) /\ forall i, slip (d t) i = 0) -> in_ellipsoid x -> in_ellipsoid y ->
      apart (trajectory net P d x (stride_length c)) (trajectory net P d y (stride_length c)) <= r * apart x y.

  Definition loop_holds : Prop :=
    biases_known net = true /\ (0 < stride_length c)%nat /\ settles_safely /\
    forall r, rate c = Some r -> Q2R r < 1 /\ contracts (Q2R r).
End Claim.
