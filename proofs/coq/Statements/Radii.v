(** What an accepted certificate of radii means: [radii_hold], at the end of this file. It speaks of the network in
    real arithmetic, with its stored biases. Statement.v defines networks, norms and boxes. *)

From Lip Require Export Statement.

(** One point of the data, and what is claimed of it. *)
Record sample := {
  place : list Q;
  label : option nat;
  its_class : option nat;  (* with None, nothing is claimed *)
  safe_within : Q;
  lost_within : option Q }.

(** Of all samples, at least [fewest] and at most [greatest_count] are right within [at_radius]. *)
Record accuracy := { at_radius : Q; fewest : nat; greatest_count : nat }.

Record radii := {
  radius_norm : norm_kind;
  domain_box : list interval;  (* an input whose two ends are equal stays fixed *)
  valid_box : list interval;   (* no input leaves it *)
  smallest_wins : bool;
  threshold : option Q;        (* the score of class 0, if the network has a single output *)
  samples : list sample;
  accuracies : list accuracy }.

Section Radii.
  Variables (net : network) (c : radii).

  Definition output_count : nat := neurons (layer_at net (length (layers net) - 1)).
  Definition function_of (x : vector) : vector := evaluate net (fun k i => real_value (offset (layer_at net k) i)) x.

  Definition score (x : vector) (j : nat) : R :=
    (if smallest_wins c then -1 else 1) *
    match threshold c with
    | None => function_of x j
    | Some t => if (j =? 0)%nat then Q2R t else function_of x O
    end.

  Definition class_count : nat := if threshold c then 2%nat else output_count.

  (** The score of class k exceeds all others. A tie is no class. *)
  Definition has_class (x : vector) (k : nat) : Prop :=
    (k < class_count)%nat /\ forall j, (j < class_count)%nat -> j <> k -> score x j < score x k.

  Definition position (s : sample) : vector := fun i => Q2R (nth i (place s) 0%Q).

  Definition is_fixed (i : nat) : Prop :=
    (inputs net <= i)%nat \/ exists l h, nth i (domain_box c) (None, None) = (Some l, Some h) /\ Q2R l = Q2R h.

  (** y is a valid input within r of the sample. *)
  Definition perturbs (s : sample) (r : Q) (y : vector) : Prop :=
    in_box (valid_box c) y /\ (forall i, is_fixed i -> y i = position s i) /\
    norm (radius_norm c) (inputs net) (minus y (position s)) <= Q2R r.

  Definition keeps_class (s : sample) (r : Q) (k : nat) : Prop :=
    has_class (position s) k /\ forall y, perturbs s r y -> has_class y k.

  Definition sample_holds (s : sample) : Prop := forall k, its_class s = Some k ->
    keeps_class s (safe_within s) k /\ forall r, lost_within s = Some r -> exists y, perturbs s r y /\ ~ has_class y k.

  (** The sample keeps its label within r, or any one class if it has no label. *)
  Definition right_within (r : Q) (s : sample) : Prop :=
    exists k, (label s = None \/ label s = Some k) /\ keeps_class s r k.

  Fixpoint at_least (n : nat) (property : sample -> Prop) (l : list sample) : Prop :=
    match l with
    | [] => n = O
    | s :: rest => at_least n property rest \/ property s /\ at_least (n - 1) property rest
    end.

  Definition accuracy_holds (a : accuracy) : Prop :=
    at_least (fewest a) (right_within (at_radius a)) (samples c) /\
    at_least (length (samples c) - greatest_count a) (fun s => ~ right_within (at_radius a) s) (samples c).

  Definition radii_hold : Prop :=
    biases_known net = true /\ Forall sample_holds (samples c) /\ Forall accuracy_holds (accuracies c).
End Radii.
