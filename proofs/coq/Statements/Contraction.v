(** What an accepted claim about the loop x⁺ = A x + B f(x) + w means: [contraction_holds], at the end of this file. *)

From Lip Require Export Statements.Loops.

Definition table_of_numbers := list (list Q).
Definition number_at (v : list Q) : vector := fun i => Q2R (nth i v 0%Q).

(** M x, for a matrix with n columns. *)
Definition table_times (n : nat) (M : table_of_numbers) (x : vector) : vector :=
  fun i => sum n (fun j => number_at (nth i M []) j * x j).

Record contraction := {
  state_matrix : table_of_numbers;     (* A *)
  control_matrix : table_of_numbers;   (* B *)
  norm_matrix : table_of_numbers;      (* W *)
  valid_on : list interval;
  middle_state : list Q;
  invariant_radius : Q;
  step_rate : Q;
  disturbance : list Q;                (* a bound on each entry of w *)
  tolerated : option Q;                (* another one, for all entries *)
  in_the_limit : list Q;
  gain : Q;
  gain_offset : Q }.

Section Contraction.
  Variables (net : network) (c : contraction).
  Let n := inputs net.
  Let m := neurons (layer_at net (length (layers net) - 1)).

  Definition is_state (x : vector) : Prop := forall i, (n <= i)%nat -> x i = 0.

  Definition stepped (w x : vector) : vector := fun i =>
    let u := evaluate net (stored_biases net) x in
    if (i <? n)%nat then table_times n (state_matrix c) x i + table_times m (control_matrix c) u i + w i else 0.

  (** The state at the time t, from x at the time 0. *)
  Fixpoint course (w : nat -> vector) (x : vector) (t : nat) : vector :=
    match t with O => x | S t => stepped (w t) (course w x t) end.

  Definition separation (x y : vector) : R := norm L2 n (table_times n (norm_matrix c) (minus x y)).
  Definition in_invariant (x : vector) : Prop := separation x (number_at (middle_state c)) <= Q2R (invariant_radius c).

  Definition always_within (w : nat -> vector) (sizes : vector) : Prop :=
    forall t i, (i < n)%nat -> Rabs (w t i) <= sizes i.

  (** limsup |x - middle_state| <= sizes *)
  Definition ends_within (x : nat -> vector) (sizes : vector) : Prop :=
    forall eps i, 0 < eps -> (i < n)%nat ->
      exists T, forall t, (T <= t)%nat -> Rabs (x t i - number_at (middle_state c) i) <= sizes i + eps.

  Definition withstood (w : nat -> vector) : Prop :=
    always_within w (number_at (disturbance c)) \/ exists s, tolerated c = Some s /\ always_within w (fun _ => Q2R s).

  Definition contraction_holds : Prop :=
    biases_known net = true /\ Q2R (step_rate c) < 1 /\
    (forall w x y, is_state x -> is_state y -> in_box (valid_on c) x -> in_box (valid_on c) y ->
       defined net (stored_biases net) x /\
       separation (stepped w x) (stepped w y) <= Q2R (step_rate c) * separation x y) /\
    (forall x, in_invariant x -> in_box (valid_on c) x) /\
    forall w x0, let x := course w x0 in is_state x0 -> in_invariant x0 -> withstood w ->
      (forall t, in_invariant (x t)) /\
      (always_within w (number_at (disturbance c)) -> ends_within x (number_at (in_the_limit c))) /\
      forall s, always_within w (fun _ => s) -> ends_within x (fun _ => Q2R (gain c) * s + Q2R (gain_offset c)).
End Contraction.
