(** The problem's network at one point: its values, its tangents, and the states that they give. *)

From Lip Require Export Base.Problem.

(** The pre-activations at the input x, with biases b. *)
Fixpoint values (P : problem) (b : nat -> vector) (x : vector) (k : nat) : vector :=
  match k with
  | O => x
  | S k => fun i => wdot (weight P (S k) i) (fun j => activate P k j (values P b x k j)) + b (S k) i
  end.

(** The incoming tangents if the units have the slopes s, and the inputs move along d. *)
Fixpoint tangent (P : problem) (s : nat -> vector) (d : vector) (k : nat) : vector :=
  match k with
  | O => d
  | S k => fun i => wdot (weight P (S k) i) (fun j => s k j * tangent P s d k j)
  end.

Definition input_tangent (P : problem) (t : vector) : vector := fun i => wdot (weight P 0 i) t.

(** The outputs' tangents along the direction t. *)
Definition output (P : problem) (s : nat -> vector) (t : vector) : vector := tangent P s (input_tangent P t) (depth P).

Lemma weight_ext P k i u v : well_formed P -> is_unit P k i ->
  (forall j, (j < fan_in P k)%nat -> u j = v j) -> wdot (weight P k i) u = wdot (weight P k i) v.
Proof. intros WF U H. apply wdot_ext. intros p Hp. eapply H, ascending_in, Hp. now apply rows_ascend. Qed.

Lemma unit_before P k i j : is_unit P (S k) i -> (j < width P k)%nat -> is_unit P k j.
Proof. unfold is_unit. lia. Qed.

Lemma tangent_linear P s a b u v d : well_formed P -> (forall i, (i < width P 0)%nat -> d i = a * u i + b * v i) ->
  forall k i, is_unit P k i -> tangent P s d k i = a * tangent P s u k i + b * tangent P s v k i.
Proof.
  intros WF H. induction k; intros i U; simpl; [apply H, U|]. rewrite <- wdot_linear. apply weight_ext; auto.
  intros j Hj. rewrite IHk by eauto using unit_before. lra.
Qed.

Lemma tangent_scale P s a u d : well_formed P -> (forall i, (i < width P 0)%nat -> d i = a * u i) ->
  forall k i, is_unit P k i -> tangent P s d k i = a * tangent P s u k i.
Proof. intros WF H k i U. rewrite (tangent_linear P s a 0 u u); auto; [lra|]. intros j ->%H. lra. Qed.

Lemma direction_linear P s a b u v t : well_formed P -> (forall j, (j < dimension P)%nat -> t j = a * u j + b * v j) ->
  forall k i, is_unit P k i -> tangent P s (input_tangent P t) k i
    = a * tangent P s (input_tangent P u) k i + b * tangent P s (input_tangent P v) k i.
Proof.
  intros WF H. apply tangent_linear; [easy|]. intros j Hj. unfold input_tangent. rewrite <- wdot_linear.
  apply weight_ext; auto. split; [lia|easy].
Qed.

(** A point z of the domain, a slope for each unit there, and a direction t that moves no ReLU off its kink.
    By the mean value inequality, it is enough to bound [output P s t] in this situation. *)
Record generic (P : problem) (z s : nat -> vector) (t : vector) : Prop := {
  generic_point : point P z;
  generic_slopes : forall k i, is_unit P k i -> unit_slope P k i (z k i) (s k i);
  generic_still : forall k i, is_unit P k i -> relu P k i = true -> z k i = 0 ->
    tangent P s (input_tangent P t) k i = 0 }.

Lemma bits_nonneg P : well_formed P -> (0 <= bits P)%Z.
Proof. intros []. lia. Qed.

Lemma one_pos P : well_formed P -> (0 < one P)%Z.
Proof. intros WF. apply lt_IZR. rewrite one_real; auto using two_pos, bits_nonneg. Qed.

(** A region may have chosen another phase for a ReLU at its kink. That changes no tangent. *)
Lemma generic_state P G X z s t : well_formed P -> generic P z s t -> contains P X z -> in_face P G t ->
  exists S, lies_in P G X S /\ sz S = z /\ st S = t /\ sw S = tangent P s (input_tangent P t) /\
    forall i, (i < width P (depth P))%nat -> se S (depth P) i = output P s t i.
Proof.
  intros WF [Hz Sl Gen] C Ht. set (w := tangent P s (input_tangent P t)).
  pose proof (one_pos P WF) as One. pose proof (one_real P WF) as E. pose proof (two_pos _ (bits_nonneg P WF)).
  set (s' k i := if smooth P k i then s k i else
                 if (least (X k i) =? one P)%Z then 1 else if (most (X k i) =? 0)%Z then 0 else s k i).
  assert (F : forall k i, is_unit P k i -> unit_slope P k i (z k i) (s' k i) /\ s k i * w k i = s' k i * w k i /\
    IZR (least (X k i)) <= s' k i * two (bits P) <= IZR (most (X k i))).
  { intros k i U. destruct (C k i U) as [Ph _]. specialize (Sl k i U). specialize (Gen k i U). fold w in Gen.
    unfold s', unit_slope, phase_fits in *. destruct (smooth P k i); [now repeat split; try apply Ph|].
    destruct Ph as ([[L ->]|(R & L & [M|M])] & On & Off); rewrite L, ?M, ?R, ?Z.eqb_refl, ?E in *.
    - destruct (relu P k i); [|rewrite Sl; lra]. specialize (On eq_refl eq_refl).
      destruct Sl as [[-> ?]|[-> ?]]; [|rewrite Gen by (easy || lra)]; lra.
    - destruct (Z.eqb_spec 0 (one P)); [lia|]. specialize (Off eq_refl).
      destruct Sl as [[-> ?]|[-> ?]]; [rewrite Gen by (easy || lra)|]; lra.
    - destruct (Z.eqb_spec 0 (one P)), (Z.eqb_spec (one P) 0); try lia. destruct Sl as [[-> ?]|[-> ?]]; lra. }
  exists {| sz := z; sa := fun k i => activate P k i (z k i); slope := s'; sw := w; se := fun k i => s k i * w k i;
            st := t |}.
  split; [split; simpl; auto; intros k i U; try (now apply F); now destruct k|]. repeat split. intros i Hi. simpl.
  specialize (Sl (depth P) i ltac:(easy)). unfold unit_slope in Sl. rewrite outputs_plain, outputs_straight in Sl by easy.
  rewrite Sl. apply Rmult_1_l.
Qed.

Lemma goal_value_ext P G u v : (forall i, (i < width P (depth P))%nat -> u i = v i) ->
  goal_value P G u = goal_value P G v.
Proof.
  intros H. unfold goal_value. replace (row_value P G u) with (row_value P G v); [easy|].
  extensionality r. apply sum_ext. now intros i ->%H.
Qed.

Lemma bounded_at P G X z s t bound : well_formed P -> generic P z s t -> contains P X z -> in_face P G t ->
  bounded_by P G X bound -> goal_value P G (output P s t) <= bound.
Proof.
  intros WF Gen C Ht B. destruct (generic_state P G X z s t) as (S & L%B & _ & _ & _ & E); auto.
  now rewrite <- (goal_value_ext _ _ _ _ E).
Qed.

(** A state's tangents are those of its slopes and its direction. *)
Lemma state_tangent P G X S : well_formed P -> lies_in P G X S ->
  forall k i, is_unit P k i -> sw S k i = tangent P (slope S) (input_tangent P (st S)) k i.
Proof.
  intros WF L. induction k; intros i U; rewrite (w_linear _ _ _ _ L) by easy; [easy|]. apply weight_ext; auto.
  intros j Uj%(unit_before _ _ _ _ U). simpl. now rewrite (e_sloped _ _ _ _ L), IHk.
Qed.

Lemma state_output P G X S i : well_formed P -> lies_in P G X S -> (i < width P (depth P))%nat ->
  se S (depth P) i = output P (slope S) (st S) i.
Proof.
  intros WF L Hi. assert (U : is_unit P (depth P) i) by easy.
  pose proof (slope_phase _ _ _ _ L _ _ U (outputs_plain P i WF)) as E. rewrite outputs_straight in E by easy.
  rewrite (e_sloped _ _ _ _ L), E, (state_tangent P G X) by easy. apply Rmult_1_l.
Qed.

(** With the same point and slopes, any other direction gives a state too. *)
Lemma redirected P G G' X S t bound : well_formed P -> lies_in P G X S -> in_face P G' t -> bounded_by P G' X bound ->
  goal_value P G' (output P (slope S) t) <= bound.
Proof.
  intros WF L Ht B. set (w := tangent P (slope S) (input_tangent P t)).
  set (S' := Build_state (sz S) (sa S) (slope S) w (fun k i => slope S k i * w k i) t).
  assert (L' : lies_in P G' X S') by (split; try apply L; [easy|now intros []|easy]).
  rewrite (goal_value_ext P G' _ (se S' (depth P))); [now apply B|]. intros. symmetry. now apply (state_output P G' X S').
Qed.
