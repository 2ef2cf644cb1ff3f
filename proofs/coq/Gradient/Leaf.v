(** The gradient leaf: CROWN on the backward pass. The counterpart of gradient.py, argued in gradient.md. *)

From Lip Require Export Gradient.Objective Gradient.Listed.

(** What is known of the covector g of a layer. *)
Record front := { within_span : span; front_noise : span; front_largest : (nat -> Z) -> Z; front_listed : listed }.

Definition slope_span (layer : nat -> range) : span := {| bottom i := least (layer i); top i := most (layer i) |}.

Definition row_span (P : problem) (G : goal) (places : Z) : span :=
  let row := zvector (width P (depth P)) (fun i => Z.shiftl (goal_row G 0 i) places) in {| bottom := row; top := row |}.

Section Pass.
  Local Open Scope Z_scope.
  Variables (P : problem) (G : goal) (X : region) (wanted : nat -> nat -> bool).

  Definition chained (m : nat) (A : affine) (C : chords) (reach : Z) (largest : (nat -> Z) -> Z) (row : nat -> Z) : Z :=
    let w := pushed (bits P) m A row in lifted m C w + reach + largest (tilted (bits P) m C w).

  (** Through layer k, whose covector lies in g. *)
  Definition step_back (k : nat) (F : front) (g : span) : front :=
    let '(n, m, A, slopes) := (fan_in P k, width P k, maps P k, slope_span (X k)) in
    let h := sloped_span (bits P) m slopes g in
    let error := misread (bits P) n m A h in
    {| within_span := image (bits P) n m A h error;
       front_noise := error_span error;
       front_largest := chained m A (chords_of (bits P) m slopes g (front_noise F)) (zsum m (extreme h))
         (front_largest F);
       front_listed := carry (bits P) n m A (enlist (bits P) m (front_listed F) (wanted k) slopes g h) error |}.

  (** The front at the directions, and the ranges of g in the layers up to k. *)
  Fixpoint descend (k : nat) (F : front) : front * (nat -> span) :=
    let g := narrowed (bits P) (width P k) (front_listed F) (wanted k) (within_span F) in
    let F := step_back k F g in
    match k with
    | O => (F, fun _ => g)
    | S k' => let (first, found) := descend k' F in (first, set found k g)
    end.

  Definition backward_pass : front * (nat -> span) :=
    let row := row_span P G (bits P) in descend (depth P) (Build_front row row (fun _ => 0) (none_listed row)).

  Definition gradient_bound : Z :=
    let F := fst backward_pass in
    goal_bound P G (narrowed (bits P) (dimension P) (front_listed F) (fun _ => true) (within_span F))
      (front_noise F) (front_largest F).
End Pass.

Definition affordable (P : problem) (listed : nat) : bool :=
  (Z.of_nat listed * Z.of_nat (listed + dimension P) * bits P <=? 2 ^ 30)%Z.

Definition gradient_leaf : leaf := fun P G X node =>
  do _ <- record node ["rule"; "units"]%string [];
  do items <- sequence (field node "units");
  do units <- each (below (size P)) items;
  let marks := map (fun j => (j, 1%Z)) units in
  require ascending 0 (size P) marks else "the listed units must be in increasing order";
  require affordable P (length units) else "the listed units are past the limit on work";
  require (count G =? 1)%nat else "this rule bounds one row, so the rule `rows` must come first";
  let marked := scattered (size P) marks in
  let wanted k := let start := first P k in fun i => negb (marked (start + i)%nat =? 0)%Z in
  Ok (fixed_point (if (dimension P =? 0)%nat then 0 else gradient_bound P G X wanted) (bits P + bits P)).

Lemma row_inside P G places : (0 <= places)%Z ->
  inside (width P (depth P)) (row_span P G places) (goal_covector G (two places)).
Proof.
  intros B i I. cbn [row_span bottom top]. rewrite zvector_entry, shiftl_real by easy. unfold goal_covector. lra.
Qed.

Lemma row_dominated P G places : (0 <= places)%Z ->
  dominated (width P (depth P)) (row_span P G places) (fun _ => 0%Z) (goal_covector G (two places)).
Proof.
  intros B. exists (fun _ => 0). split; [intros i ?%(row_inside P G _ B); lra|]. intros row. right. apply sum_zero.
  intros. lra.
Qed.

Section Sound.
  Variables (P : problem) (G : goal) (X : region) (wanted : nat -> nat -> bool) (s : state).
  Hypotheses (WF : well_formed P) (L : lies_in P G X s).
  Let Bits : (0 <= bits P)%Z. Proof. destruct WF. lia. Qed.

  Definition describes_front (n : nat) (F : front) (x : vector) : Prop :=
    inside n (within_span F) x /\ dominated n (front_noise F) (front_largest F) x /\
    decomposes (bits P) n (front_listed F) x.

  Lemma slopes_inside k : (k <= depth P)%nat ->
    inside (width P k) (slope_span (X k)) (fun i => slope s k i * two (bits P)).
  Proof. intros K i I. now apply (slope_range _ _ _ _ L). Qed.

  Lemma step_describes k F g x : (k <= depth P)%nat -> describes_front (width P k) F x -> inside (width P k) g x ->
    describes_front (fan_in P k) (step_back P X wanted k F g) (before P (slope s) k x).
  Proof.
    intros K (_ & (v & Noise & Largest) & D) I. pose proof (maps_approximate P k WF K) as A.
    pose proof (slopes_inside k K) as S. pose proof (sloped_inside _ Bits _ _ _ _ _ S I) as H.
    pose proof (fun j => misread_bounds _ _ _ _ _ Bits A _ _ j H) as Error. split; [|split].
    - exact (image_inside _ _ _ _ _ Bits A _ _ _ _ H Error).
    - eexists. split; [exact (noise_inside _ _ _ _ _ Bits A _ _ H)|]. intros row.
      eapply Rle_trans; [exact (pushed_bounds _ _ _ _ _ Bits A _ _ row H)|]. cbn [step_back front_largest].
      unfold chained. set (w := pushed _ _ _ _). rewrite !plus_IZR.
      pose proof (substitution _ Bits _ _ _ _ w (chords_hold _ Bits _ _ _ _ _ _ _ S I Noise)) as B.
      set (mu := tilted _ _ _ _) in *. specialize (Largest mu). lra.
    - apply carry_decomposes; auto. now apply enlist_decomposes.
  Qed.

  Let last := goal_covector G (two (bits P)).

  Lemma descend_describes : forall k F, (k <= depth P)%nat ->
    describes_front (width P k) F (covector P (slope s) last k) ->
    describes_front (dimension P) (fst (descend P X wanted k F)) (first_covector P (slope s) last) /\
    forall l, (l <= k)%nat -> inside (width P l) (snd (descend P X wanted k F) l) (covector P (slope s) last l).
  Proof.
    assert (Narrow : forall k F x, describes_front (width P k) F x ->
      inside (width P k) (narrowed (bits P) (width P k) (front_listed F) (wanted k) (within_span F)) x)
      by (intros k F x (? & _ & ?); now apply narrowed_inside).
    induction k; intros F K D; pose proof (step_describes _ _ _ _ K D (Narrow _ _ _ D)) as Next; cbn [descend].
    - split; [easy|]. intros l ->%Nat.le_0_r. now apply Narrow.
    - rewrite <- covector_before in Next by easy. apply IHk in Next as [First Found]; [|lia].
      destruct (descend _ _ _ k _) as [first found]. split; [easy|]. intros l Hl. cbn [snd] in *. unfold set.
      destruct (Nat.eqb_spec l (S k)) as [->|]; [now apply Narrow|apply Found; lia].
  Qed.

  Theorem backward_describes :
    describes_front (dimension P) (fst (backward_pass P G X wanted)) (first_covector P (slope s) last) /\
    forall k, (k <= depth P)%nat -> inside (width P k) (snd (backward_pass P G X wanted) k)
      (covector P (slope s) last k).
  Proof.
    apply descend_describes; [easy|]. rewrite covector_last. split; [|split];
      [now apply row_inside|now apply row_dominated|now apply none_decomposes, row_inside].
  Qed.
End Sound.

(** A bound on the product of the gradient and the direction, with these extra places, bounds the goal. *)
Lemma goal_from_gradient P G X s places bound : well_formed P -> lies_in P G X s -> count G = 1%nat ->
  (0 <= places)%Z ->
  sum (dimension P) (fun j => first_covector P (slope s) (goal_covector G (two places)) j * st s j) * two (bits P)
    <= IZR bound ->
  goal_value P G (se s (depth P)) <= Q2R (fixed_point (if (dimension P =? 0)%nat then 0 else bound) (places + bits P)).
Proof.
  intros WF L One Places B. assert (Bits : (0 <= bits P)%Z) by (destruct WF; lia).
  pose proof (two_pos _ Bits). pose proof (two_pos _ Places). rewrite fixed_point_real, two_plus by lia.
  apply Rmult_le_reg_r with (two places * two (bits P)); [nra|].
  rewrite <- Rmult_assoc, (goal_by_gradient P G X) by easy. unfold Rdiv. rewrite (Rmult_assoc (IZR _)), Rinv_l by nra.
  destruct (dimension P); simpl in *; lra.
Qed.

Theorem gradient_leaf_sound : sound_leaf gradient_leaf.
Proof.
  intros P G X node bound WF H s L. assert (Bits : (0 <= bits P)%Z) by (destruct WF; lia).
  step H as _ _. step H as items _. step H as units _. step H as _. step H as _. step H as One%Nat.eqb_eq.
  injection H as <-. apply (goal_from_gradient P G X); auto. unfold gradient_bound.
  match goal with |- context [backward_pass _ _ _ ?w] => destruct (backward_describes P G X w s WF L)
    as [(I & D & N) _] end.
  apply goal_bounds; auto; [apply L|now apply narrowed_inside].
Qed.
