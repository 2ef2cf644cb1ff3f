(** The rescaled problem, goals and regions, and what a leaf must prove: the counterpart of problem.py.

    A unit is a pair (layer k, place i). Layer 0 is the inputs, and layer [depth] is the output matrix C.
    [weight k] leads into layer k; [weight 0] is the matrix T, from the directions to the inputs' tangents. *)

From Lip Require Export Base.Json.

(** An affine map, rounded down. In an [inexact] row, each number may be up to one unit too small. *)
Record affine := { mweight : packed; mabs : packed; mbias : nat -> Z; inexact : nat -> bool }.

Definition round_row (bits : Z) (r : row) : zrow := map (fun p => (fst p, qdown (snd p) bits)) r.

Definition round_layer (bits : Z) (n : nat) (rows : nat -> row) (biases : nat -> Q) : affine :=
  let rounded := memo n (fun i => round_row bits (rows i)) in
  {| mweight := pack n rounded;
     mabs := pack n (fun i => absolute (rounded i));
     mbias := memo n (fun i => qdown (biases i) bits);
     inexact := memo n (fun i => qloses (biases i) bits || existsb (fun p => qloses (snd p) bits) (rows i)) |}.

Record problem := {
  depth : nat;
  dimension : nat;
  width : nat -> nat;
  weight : nat -> nat -> row;
  bias : nat -> nat -> Q;
  relu : nat -> nat -> bool;
  ranged : nat -> nat -> bool;
  box : nat -> interval;
  has_biases : bool;
  norm_in : norm_kind;
  norm_out : norm_kind;
  bits : Z;
  substitutes : bool;
  maps : nat -> affine }.

Definition one (P : problem) : Z := Z.shiftl 1 (bits P).
Definition fan_in (P : problem) (k : nat) : nat := match k with O => dimension P | S k => width P k end.
Definition is_unit (P : problem) (k i : nat) : Prop := (k <= depth P)%nat /\ (i < width P k)%nat.

Definition rounded (P : problem) (bits : Z) : nat -> affine :=
  memo (S (depth P)) (fun k => round_layer bits (width P k) (weight P k) (bias P k)).

Record well_formed (P : problem) : Prop := {
  bits_large : (16 <= bits P)%Z;
  maps_rounded : maps P = rounded P (bits P);
  rows_ascend : forall k i, is_unit P k i -> ascending 0 (fan_in P k) (weight P k i) = true;
  inputs_straight : forall i, relu P 0 i = false;
  outputs_straight : forall i, relu P (depth P) i = false;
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

(** In units of 2^-bits: low <= z <= high if the unit is ranged, and least <= slope <= most. *)
Record range := { low : Z; high : Z; least : Z; most : Z }.
Definition region := nat -> nat -> range.

(** * What a leaf proves

    A state holds a direction, and for each unit its pre-activation z, output a, slope, incoming tangent w and
    outgoing tangent e. For an input, z = a is the input itself. *)
Record state := { sz : nat -> vector; sa : nat -> vector; slope : nat -> vector;
                  sw : nat -> vector; se : nat -> vector; st : vector }.

Definition entering (s : state) (k : nat) : vector := match k with O => st s | S k => se s k end.

Definition in_face (P : problem) (G : goal) (t : vector) : Prop :=
  norm (norm_in P) (dimension P) t <= 1 /\ forall j v, (j < dimension P)%nat -> fixed G j = Some v -> t j = IZR v.

Definition slopes_shaped (P : problem) (k i : nat) (r : range) : Prop :=
  (least r = one P /\ most r = one P) \/ relu P k i = true /\ least r = 0%Z /\ (most r = 0%Z \/ most r = one P).

Record lies_in (P : problem) (G : goal) (X : region) (s : state) : Prop := {
  in_ball : in_face P G (st s);
  z_affine : forall k i, is_unit P (S k) i -> has_biases P = true ->
    sz s (S k) i = dot (weight P (S k) i) (sa s k) + Q2R (bias P (S k) i);
  w_linear : forall k i, is_unit P k i -> sw s k i = dot (weight P k i) (entering s k);
  a_sloped : forall k i, is_unit P k i -> sa s k i = slope s k i * sz s k i;
  e_sloped : forall k i, is_unit P k i -> se s k i = slope s k i * sw s k i;
  slope_phase : forall k i, is_unit P k i ->
    if relu P k i then slope s k i = 1 /\ 0 <= sz s k i \/ slope s k i = 0 /\ sz s k i <= 0 else slope s k i = 1;
  slope_shape : forall k i, is_unit P k i -> slopes_shaped P k i (X k i);
  slope_range : forall k i, is_unit P k i -> IZR (least (X k i)) <= slope s k i * two (bits P) <= IZR (most (X k i));
  z_range : forall k i, is_unit P k i -> ranged P k i = true ->
    IZR (low (X k i)) <= sz s k i * two (bits P) <= IZR (high (X k i)) }.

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

(** * Rounding errors *)

Lemma one_real P : well_formed P -> IZR (one P) = two (bits P).
Proof. intros []. unfold one. rewrite shiftl_real by lia. lra. Qed.

Lemma round_row_error b n r v : (0 <= b)%Z -> ascending 0 n r = true ->
  Rabs (two b * dot r v - rdot (round_row b r) v)
  <= IZR (b2z (existsb (fun p => qloses (snd p) b) r)) * sum n (fun j => Rabs (v j)).
Proof.
  intros Hb. set (total := fun m => sum m (fun j => Rabs (v j))).
  assert (M : forall l m, (l <= m)%nat -> total l <= total m) by (intros; apply sum_prefix; auto using Rabs_pos).
  enough (G : forall l, (l <= n)%nat -> ascending l n r = true -> Rabs (two b * dot r v - rdot (round_row b r) v)
            <= IZR (b2z (existsb (fun p => qloses (snd p) b) r)) * (total n - total l)).
  { intros A%G; [|lia]. unfold total in A. simpl in A. lra. }
  induction r as [|[j c] r IH]; intros l Hl A; [simpl; cases; lra|].
  apply ascending_cons in A as [[Hlj Hj] A]. specialize (IH _ Hj A).
  pose proof (M _ _ Hlj). pose proof (M _ _ Hj). pose proof (qdown_spec c b Hb).
  assert (E : Rabs ((Q2R c * two b - IZR (qdown c b)) * v j) <= IZR (b2z (qloses c b)) * Rabs (v j))
    by (apply abs_mul_le; [apply abs_le|]; lra).
  change (total (S j)) with (total j + Rabs (v j)) in *. pose proof (Rabs_pos (v j)).
  cbn [dot round_row map rdot existsb fst snd]. fold (round_row b r). rewrite abs_le in *.
  destruct (qloses c b), (existsb _ r); simpl in *; lra.
Qed.

Section Rounded.
  Variables (P : problem) (b : Z) (k i : nat).
  Hypotheses (WF : well_formed P) (Hb : (0 <= b)%Z) (U : is_unit P k i).
  Let m := rounded P b k.

  Lemma rounded_ascends : ascending 0 (fan_in P k) (mweight m i) = true.
  Proof. cbn. unfold memo, round_row. rewrite ascending_map. now apply rows_ascend. Qed.

  Lemma rounded_abs_ascends : ascending 0 (fan_in P k) (mabs m i) = true.
  Proof. change (mabs m i) with (absolute (mweight m i)). unfold absolute. rewrite ascending_map. apply rounded_ascends.
  Qed.

  Lemma rounded_abs u v : (forall j, (j < fan_in P k)%nat -> Rabs (u j) <= v j) ->
    Rabs (rdot (mweight m i) u) <= rdot (mabs m i) v.
  Proof. apply (rdot_absolute _ _ _ _ _ rounded_ascends). Qed.

  Lemma rounded_weight v : Rabs (two b * dot (weight P k i) v - rdot (mweight m i) v)
    <= IZR (b2z (inexact m i)) * sum (fan_in P k) (fun j => Rabs (v j)).
  Proof.
    eapply Rle_trans; [apply round_row_error; [easy|now apply rows_ascend]|].
    apply Rmult_le_compat_r; [apply magnitudes_nonneg|]. cbn. unfold memo.
    destruct (qloses _ _), (existsb _ _); simpl; lra.
  Qed.

  Lemma rounded_bias : 0 <= Q2R (bias P k i) * two b - IZR (mbias m i) <= IZR (b2z (inexact m i)).
  Proof.
    pose proof (qdown_spec (bias P k i) b Hb). cbn. unfold memo.
    destruct (qloses _ _), (existsb _ _); simpl in *; lra.
  Qed.
End Rounded.

(** A ranged unit reads only ranged units, so the others may be taken for 0. *)
Definition masked (P : problem) (k : nat) (v : vector) : vector := fun j => if ranged P k j then v j else 0.

Lemma dot_masked P k i v : well_formed P -> ranged P (S k) i = true ->
  dot (weight P (S k) i) (masked P k v) = dot (weight P (S k) i) v.
Proof. intros WF H. apply dot_ext. intros p Hp. unfold masked. now rewrite (ranged_before P WF k i p). Qed.
