(** The problem's network at one point: its values, its tangents, and the regions that contain it. *)

From Lip Require Export Base.Problem.

Definition activate (P : problem) (k i : nat) (z : R) : R := if relu P k i then Rmax z 0 else z.

(** The pre-activations at the input x, with biases b. *)
Fixpoint values (P : problem) (b : nat -> vector) (x : vector) (k : nat) : vector :=
  match k with
  | O => x
  | S k => fun i => dot (weight P (S k) i) (fun j => activate P k j (values P b x k j)) + b (S k) i
  end.

Definition slope_at (P : problem) (k i : nat) (z : R) : R := if relu P k i then if Rlt_dec 0 z then 1 else 0 else 1.

(** The incoming tangents where the pre-activations are z, if the inputs move along d. *)
Fixpoint tangent (P : problem) (z : nat -> vector) (d : vector) (k : nat) : vector :=
  match k with
  | O => d
  | S k => fun i => dot (weight P (S k) i) (fun j => slope_at P k j (z k j) * tangent P z d k j)
  end.

Definition input_tangent (P : problem) (t : vector) : vector := fun i => dot (weight P 0 i) t.

Lemma weight_ext P k i u v : well_formed P -> is_unit P k i ->
  (forall j, (j < fan_in P k)%nat -> u j = v j) -> dot (weight P k i) u = dot (weight P k i) v.
Proof. intros WF U H. apply dot_ext. intros p Hp. eapply H, ascending_in, Hp. now apply rows_ascend. Qed.

Lemma unit_before P k i j : is_unit P (S k) i -> (j < width P k)%nat -> is_unit P k j.
Proof. unfold is_unit. lia. Qed.

Lemma tangent_linear P z a b u v d : well_formed P -> (forall i, (i < width P 0)%nat -> d i = a * u i + b * v i) ->
  forall k i, is_unit P k i -> tangent P z d k i = a * tangent P z u k i + b * tangent P z v k i.
Proof.
  intros WF H. induction k; intros i U; simpl; [apply H, U|]. rewrite <- dot_linear. apply weight_ext; auto.
  intros j Hj. rewrite IHk by eauto using unit_before. lra.
Qed.

Lemma tangent_scale P z a u d : well_formed P -> (forall i, (i < width P 0)%nat -> d i = a * u i) ->
  forall k i, is_unit P k i -> tangent P z d k i = a * tangent P z u k i.
Proof. intros WF H k i U. rewrite (tangent_linear P z a 0 u u); auto; [lra|]. intros j ->%H. lra. Qed.

(** z holds the pre-activations at a point of the box. *)
Record point (P : problem) (z : nat -> vector) : Prop := {
  point_in_box : forall i, (i < width P 0)%nat -> within (box P i) (z O i);
  point_affine : forall k i, is_unit P (S k) i -> has_biases P = true ->
    z (S k) i = dot (weight P (S k) i) (fun j => activate P k j (z k j)) + Q2R (bias P (S k) i) }.

(** A ReLU sits at its kink only if no direction moves it. *)
Definition generic (P : problem) (z : nat -> vector) : Prop :=
  forall k i t, is_unit P k i -> relu P k i = true -> z k i = 0 -> tangent P z (input_tangent P t) k i = 0.

Definition phase_fits (P : problem) (k i : nat) (r : range) (z : R) : Prop :=
  slopes_shaped P k i r /\ (relu P k i = true -> least r = one P -> 0 <= z) /\ (most r = 0%Z -> z <= 0).

Definition range_fits (P : problem) (k i : nat) (r : range) (z : R) : Prop :=
  ranged P k i = true -> IZR (low r) <= z * two (bits P) <= IZR (high r).

Definition fits P k i r z : Prop := phase_fits P k i r z /\ range_fits P k i r z.

Definition contains (P : problem) (X : region) (z : nat -> vector) : Prop :=
  forall k i, is_unit P k i -> fits P k i (X k i) (z k i).

Lemma bits_nonneg P : well_formed P -> (0 <= bits P)%Z.
Proof. intros []. lia. Qed.

Lemma one_pos P : well_formed P -> (0 < one P)%Z.
Proof. intros WF. apply lt_IZR. rewrite one_real; auto using two_pos, bits_nonneg. Qed.

(** At a generic point of a region, every direction of the goal gives a state that the leaves bound. *)
Lemma bounded_at P G X z t bound : well_formed P -> point P z -> generic P z -> contains P X z -> in_face P G t ->
  bounded_by P G X bound -> goal_value P G (tangent P z (input_tangent P t) (depth P)) <= bound.
Proof.
  intros WF [_ Hz] Gen C Ht B. set (w := tangent P z (input_tangent P t)).
  pose proof (one_pos P WF) as One. pose proof (one_real P WF) as E. pose proof (two_pos _ (bits_nonneg P WF)).
  set (s k i := if (least (X k i) =? one P)%Z then 1 else if (most (X k i) =? 0)%Z then 0 else slope_at P k i (z k i)).
  set (e k i := slope_at P k i (z k i) * w k i).
  assert (F : forall k i, is_unit P k i ->
    (if relu P k i then s k i = 1 /\ 0 <= z k i \/ s k i = 0 /\ z k i <= 0 else s k i = 1) /\
    IZR (least (X k i)) <= s k i * two (bits P) <= IZR (most (X k i))).
  { intros k i [(Sh & On & Off) _]%C. unfold s, slope_at.
    destruct Sh as [[L ->]|(R & L & [M|M])]; rewrite L, ?M, ?R, ?Z.eqb_refl, ?E in *.
    - destruct (relu P k i); intuition lra.
    - destruct (Z.eqb_spec 0 (one P)); [lia|]. intuition lra.
    - destruct (Z.eqb_spec 0 (one P)), (Z.eqb_spec (one P) 0), (Rlt_dec 0 (z k i)); lia || lra. }
  replace (w (depth P)) with (e (depth P))
    by (extensionality i; unfold e, slope_at; rewrite outputs_straight; auto; lra).
  apply (B {| sz := z; sa := fun k i => activate P k i (z k i); slope := s; sw := w; se := e; st := t |}).
  split; simpl; auto; intros k i U; try (now apply F); try (now apply C).
  - now destruct k.
  - destruct (F k i U) as [Ph _]. unfold activate.
    destruct (relu P k i); [destruct Ph as [[-> ?]|[-> ?]]|rewrite Ph]; cases; lra.
  - destruct (F k i U) as [Ph _]. specialize (Gen k i t U). fold w in Gen. unfold e, slope_at.
    destruct (relu P k i); [|now rewrite Ph]. destruct Ph as [[-> ?]|[-> ?]], (Rlt_dec 0 (z k i)); lra.
Qed.
