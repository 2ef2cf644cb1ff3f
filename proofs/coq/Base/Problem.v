(** The rescaled problem, goals and regions, and what a leaf must prove: the counterpart of problem.py.

    A unit is a pair (layer k, place i). Layer 0 is the inputs, and layer [depth] is the output matrix C.
    [weight k] leads into layer k; [weight 0] is the matrix T, from the directions to the inputs' tangents. *)

From Lip Require Export Base.Answers Base.Axes Base.Json.

Record problem := {
  depth : nat;
  dimension : nat;
  width : nat -> nat;
  weight : nat -> nat -> wrow;
  bias : nat -> nat -> real;
  relu : nat -> nat -> bool;
  smooth : nat -> nat -> option curve;
  ranged : nat -> nat -> bool;
  box : nat -> interval;
  cut_by : option rounded_ball;
  has_biases : bool;
  norm_in : norm_kind;
  norm_out : norm_kind;
  bits : Z;
  substitutes : bool;  (* whether the ranges come from CROWN *)
  by_zonotope : bool;
  chosen_defaults : defaults;
  ask : answers;
  rounded : Z -> nat -> affine;  (* to any number of bits *)
  maps : nat -> affine }.

Definition one (P : problem) : Z := Z.shiftl 1 (bits P).
Definition fan_in (P : problem) (k : nat) : nat := match k with O => dimension P | S k => width P k end.
Definition is_unit (P : problem) (k i : nat) : Prop := (k <= depth P)%nat /\ (i < width P k)%nat.

Record well_formed (P : problem) : Prop := {
  bits_large : (16 <= bits P)%Z;
  maps_rounded : maps P = rounded P (bits P);
  rounded_rounds : forall b k i, (0 <= b)%Z -> is_unit P k i -> rounds b (rounded P b k) i (weight P k i) (bias P k i);
  asks_truly : true_answers (ask P);
  rows_ascend : forall k i, is_unit P k i -> ascending 0 (fan_in P k) (weight P k i) = true;
  inputs_straight : forall i, relu P 0 i = false;
  outputs_straight : forall i, relu P (depth P) i = false;
  smooth_hidden : forall k i c, smooth P k i = Some c -> relu P k i = false /\ k <> O /\ k <> depth P;
  ranged_biases : forall k i, ranged P k i = true -> has_biases P = true;
  ranged_before : forall k i p, ranged P (S k) i = true -> In p (weight P (S k) i) -> ranged P k (fst p) = true;
  ranged_inputs : forall i, ranged P 0 i = true -> exists l h, box P i = (Some l, Some h) }.

(** Certificates number the units through: (k, i) has the number [first P k + i]. *)
Fixpoint first (P : problem) (k : nat) : nat := match k with O => O | S k => (first P k + width P k)%nat end.
Definition size (P : problem) : nat := first P (S (depth P)).

Fixpoint locate_from (P : problem) (fuel k j : nat) : option (nat * nat) :=
  match fuel with
  | O => None
  | S fuel => if (j <? width P k)%nat then Some (k, j) else locate_from P fuel (S k) (j - width P k)
  end.

Definition locate (P : problem) (j : nat) : option (nat * nat) := locate_from P (S (depth P)) 0 j.

Lemma locate_unit P j k i : locate P j = Some (k, i) -> is_unit P k i /\ j = (first P k + i)%nat.
Proof.
  enough (G : forall fuel l j, locate_from P fuel l j = Some (k, i) ->
            (k < fuel + l /\ i < width P k /\ first P l + j = first P k + i)%nat)
    by (intros H%G; unfold is_unit; simpl in H; lia).
  clear j. induction fuel; simpl; intros l j; [easy|].
  destruct (Nat.ltb_spec j (width P l)); [intros [= <- <-]|intros G%IHfuel; simpl in G]; lia.
Qed.

(** Bound the output norm of [count] combinations of the last layer's tangents, or the signed value of one,
    over the directions with the [fixed] entries. *)
Record goal := { count : nat; goal_row : nat -> nat -> Z; fixed : nat -> option Z }.

(** In units of 2^-bits: low <= z <= high if the unit is ranged, and least <= slope <= most. A ranged smooth unit
    keeps in [drawn] what its activation has answered about that range. *)
Record range := { low : Z; high : Z; least : Z; most : Z; drawn : envelope }.
Definition region := nat -> nat -> range.

(** * Points, and the regions that contain them *)

Definition activate (P : problem) (k i : nat) (z : R) : R :=
  match smooth P k i with Some c => curve_value c z | None => if relu P k i then Rmax z 0 else z end.

(** z holds the pre-activations at a point of the domain. *)
Record point (P : problem) (z : nat -> vector) : Prop := {
  point_in_box : forall i, (i < width P 0)%nat -> within (box P i) (z O i);
  point_in_ball : forall B, cut_by P = Some B -> (forall i, (i < width P 0)%nat -> ranged P 0 i = true) /\
    exists c, about (bits P) (width P 0) (width P 1) (maps P 1) B c (z O);
  point_affine : forall k i, is_unit P (S k) i -> has_biases P = true ->
    z (S k) i = wdot (weight P (S k) i) (fun j => activate P k j (z k j)) + real_value (bias P (S k) i) }.

Definition slopes_shaped (P : problem) (k i : nat) (r : range) : Prop :=
  (least r = one P /\ most r = one P) \/ relu P k i = true /\ least r = 0%Z /\ (most r = 0%Z \/ most r = one P).

(** A ReLU with one slope has that phase. A smooth unit has its one-sided derivatives within the bounds. *)
Definition phase_fits (P : problem) (k i : nat) (r : range) (z : R) : Prop :=
  match smooth P k i with
  | None => slopes_shaped P k i r /\ (relu P k i = true -> least r = one P -> 0 <= z) /\ (most r = 0%Z -> z <= 0)
  | Some c => regular c z /\ (forall s, is_slope c z s -> IZR (least r) <= s * two (bits P) <= IZR (most r)) /\
              (ranged P k i = true -> in_envelope (bits P) (drawn r) c z)
  end.

Definition range_fits (P : problem) (k i : nat) (r : range) (z : R) : Prop :=
  ranged P k i = true -> IZR (low r) <= z * two (bits P) <= IZR (high r).

Definition fits P k i r z : Prop := phase_fits P k i r z /\ range_fits P k i r z.

Definition contains (P : problem) (X : region) (z : nat -> vector) : Prop :=
  forall k i, is_unit P k i -> fits P k i (X k i) (z k i).

(** s is a one-sided derivative of the unit's activation at z. *)
Definition unit_slope (P : problem) (k i : nat) (z s : R) : Prop :=
  match smooth P k i with
  | Some c => is_slope c z s
  | None => if relu P k i then s = 1 /\ 0 <= z \/ s = 0 /\ z <= 0 else s = 1
  end.

(** * What a leaf proves

    A state holds a direction, and for each unit its pre-activation z, output a, slope, incoming tangent w and
    outgoing tangent e. For an input, z = a is the input itself. *)
Record state := { sz : nat -> vector; sa : nat -> vector; slope : nat -> vector;
                  sw : nat -> vector; se : nat -> vector; st : vector }.

Definition entering (s : state) (k : nat) : vector := match k with O => st s | S k => se s k end.

Definition in_face (P : problem) (G : goal) (t : vector) : Prop :=
  norm (norm_in P) (dimension P) t <= 1 /\ forall j v, (j < dimension P)%nat -> fixed G j = Some v -> t j = IZR v.

Record lies_in (P : problem) (G : goal) (X : region) (s : state) : Prop := {
  in_ball : in_face P G (st s);
  state_point : point P (sz s);
  state_contained : contains P X (sz s);
  a_activated : forall k, sa s k = fun i => activate P k i (sz s k i);
  w_linear : forall k i, is_unit P k i -> sw s k i = wdot (weight P k i) (entering s k);
  e_sloped : forall k i, is_unit P k i -> se s k i = slope s k i * sw s k i;
  slope_true : forall k i, is_unit P k i -> unit_slope P k i (sz s k i) (slope s k i);
  slope_range : forall k i, is_unit P k i -> IZR (least (X k i)) <= slope s k i * two (bits P) <= IZR (most (X k i)) }.

Section State.
  Variables (P : problem) (G : goal) (X : region) (s : state).
  Hypothesis L : lies_in P G X s.

  Lemma z_affine k i : is_unit P (S k) i -> has_biases P = true ->
    sz s (S k) i = wdot (weight P (S k) i) (sa s k) + real_value (bias P (S k) i).
  Proof. rewrite (a_activated _ _ _ _ L). apply L. Qed.

  Lemma z_range k i : is_unit P k i -> ranged P k i = true ->
    IZR (low (X k i)) <= sz s k i * two (bits P) <= IZR (high (X k i)).
  Proof. intros U. apply (state_contained _ _ _ _ L k i U). Qed.

  Lemma slope_phase k i : is_unit P k i -> smooth P k i = None ->
    if relu P k i then slope s k i = 1 /\ 0 <= sz s k i \/ slope s k i = 0 /\ sz s k i <= 0 else slope s k i = 1.
  Proof. intros U%(slope_true _ _ _ _ L) N. unfold unit_slope in U. now rewrite N in U. Qed.

  Lemma slope_shape k i : is_unit P k i -> smooth P k i = None -> slopes_shaped P k i (X k i).
  Proof. intros [F _]%(state_contained _ _ _ _ L) N. unfold phase_fits in F. now rewrite N in F. Qed.

  Lemma a_sloped k i : is_unit P k i -> smooth P k i = None -> sa s k i = slope s k i * sz s k i.
  Proof.
    intros U N. pose proof (slope_phase k i U N) as H. rewrite (a_activated _ _ _ _ L). unfold activate. rewrite N.
    destruct (relu P k i); [destruct H as [[-> ?]|[-> ?]]|rewrite H]; cases; lra.
  Qed.
End State.

Definition row_value (P : problem) (G : goal) (e : vector) (r : nat) : R :=
  sum (width P (depth P)) (fun i => IZR (goal_row G r i) * e i).

Definition goal_value (P : problem) (G : goal) (e : vector) : R :=
  if (count G =? 1)%nat then row_value P G e 0 else norm (norm_out P) (count G) (row_value P G e).

Definition bounded_by (P : problem) (G : goal) (X : region) (bound : R) : Prop :=
  forall s, lies_in P G X s -> goal_value P G (se s (depth P)) <= bound.

(** A leaf takes its whole node, and returns the bound that it proves. *)
Definition leaf := problem -> goal -> region -> json -> result Q.

Definition sound_leaf (check : leaf) : Prop :=
  forall P G X node bound, well_formed P -> check P G X node = Ok bound -> bounded_by P G X (Q2R bound).

(** * Small facts *)

Lemma inputs_plain P i : well_formed P -> smooth P 0 i = None.
Proof. intros WF. destruct (smooth P 0 i) eqn:E; [now apply smooth_hidden in E|easy]. Qed.

Lemma outputs_plain P i : well_formed P -> smooth P (depth P) i = None.
Proof. intros WF. destruct (smooth P _ i) eqn:E; [now apply smooth_hidden in E|easy]. Qed.

Lemma relu_plain P k i : well_formed P -> relu P k i = true -> smooth P k i = None.
Proof. intros WF R. destruct (smooth P k i) eqn:E; [apply smooth_hidden in E; intuition congruence|easy]. Qed.

Lemma one_real P : well_formed P -> IZR (one P) = two (bits P).
Proof. intros []. unfold one. rewrite shiftl_real by lia. lra. Qed.

(** * Rounding errors *)

Section Rounded.
  Variables (P : problem) (b : Z) (k i : nat).
  Hypotheses (WF : well_formed P) (Hb : (0 <= b)%Z) (U : is_unit P k i).
  Let m := rounded P b k.
  Let Rounds : rounds b m i (weight P k i) (bias P k i) := rounded_rounds P WF b k i Hb U.

  Lemma rounded_ascends : ascending 0 (fan_in P k) (mweight m i) = true.
  Proof. rewrite (close_ascending _ _ _ _ _ (weights_close _ _ _ _ _ Rounds)). now apply rows_ascend. Qed.

  Lemma rounded_abs_ascends : ascending 0 (fan_in P k) (mabs m i) = true.
  Proof. rewrite (abs_absolute _ _ _ _ _ Rounds). unfold absolute. rewrite ascending_map. apply rounded_ascends. Qed.

  Lemma rounded_abs u v : (forall j, (j < fan_in P k)%nat -> Rabs (u j) <= v j) ->
    Rabs (rdot (mweight m i) u) <= rdot (mabs m i) v.
  Proof. rewrite (abs_absolute _ _ _ _ _ Rounds). apply (rdot_absolute _ _ _ _ _ rounded_ascends). Qed.

  Lemma rounded_weight v : Rabs (two b * wdot (weight P k i) v - rdot (mweight m i) v)
    <= IZR (b2z (inexact m i)) * sum (fan_in P k) (fun j => Rabs (v j)).
  Proof. apply close_row_error; [apply Rounds|now apply rows_ascend]. Qed.

  Lemma rounded_bias : Rabs (real_value (bias P k i) * two b - IZR (mbias m i)) <= IZR (b2z (inexact m i)).
  Proof. apply Rounds. Qed.
End Rounded.

(** A ranged unit reads only ranged units, so the others may be taken for 0. *)
Definition masked (P : problem) (k : nat) (v : vector) : vector := fun j => if ranged P k j then v j else 0.

Lemma dot_masked P k i v : well_formed P -> ranged P (S k) i = true ->
  wdot (weight P (S k) i) (masked P k v) = wdot (weight P (S k) i) v.
Proof. intros WF H. apply wdot_ext. intros p Hp. unfold masked. now rewrite (ranged_before P WF k i p). Qed.
