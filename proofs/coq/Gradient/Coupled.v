(** The coupled leaf: CROWN on the backward pass, continued through the forward pass. The counterpart of coupled.py,
    argued in coupled.md. *)

From Lip Require Export Gradient.Leaf Gradient.Values.

(** The goal is multiplied by 2^6, since each of many small covectors pays the roundings of whole layers. *)
Definition guard_bits : Z := 6.

(** For either choice of planes, a form in v is at most a constant and perhaps a form in a layer's outputs. *)
Definition ascent := bool -> (nat -> Z) -> Z * option (nat -> Z).

Section Coupled.
  Local Open Scope Z_scope.
  Variables (P : problem) (G : goal) (X : region) (T : nat -> terrain).

  Definition several_slopes (k i : nat) : bool := least (X k i) <? most (X k i).

  Definition slope_hulls (k : nat) : nat -> option polygon := memo (width P k) (fun i =>
    match smooth P k i, several_slopes k i with
    | Some c, true => slope_hull (ask P) (pieces (chosen_defaults P)) c (bits P) (low (X k i)) (high (X k i))
    | _, _ => None
    end).

  Definition best_of (k : nat) (ascend : ascent) (row : nat -> Z) : Z :=
    let by_planes centred := let (total, on_a) := ascend centred row in total + to_inputs P T k on_a in
    Z.min (by_planes false) (by_planes true).

  Definition tightened (n : nat) (wanted : nat -> bool) (largest : (nat -> Z) -> Z) (g noise : span) : span :=
    narrowed_by (bits P) n wanted g noise (fun j sign => largest (set (fun _ => 0) j (sign * one P))).

  Definition ascend_through (k : nat) (g noise h : span) (later : ascent) : ascent :=
    let m := width P k in
    let planes := chosen_planes (bits P) m (slope_span (X k)) (z_span (X k)) g noise (slope_hulls k) in
    let '(of_chords, of_centres, reach) := (planes false, planes true, zsum m (extreme h)) in
    fun centred row =>
      let F := if centred then of_centres else of_chords in
      let w := pushed (bits P) m (maps P k) row in
      let (total, on_a) := later centred (tilted (bits P) m (on_v F) w) in
      let (fallen, on_a) := fall P T k (z_form (bits P) m F w) on_a in
      (reach + planes_constant m F w + total + fallen, on_a).

  (** From the covector of layer k to the goal. *)
  Fixpoint coupled_from (k : nat) (g noise : span) (later : ascent) : Z :=
    let '(n, m, A) := (fan_in P k, width P k, maps P k) in
    let g := tightened m (several_slopes k) (best_of k later) g noise in
    let h := sloped_span (bits P) m (slope_span (X k)) g in
    let ascend := ascend_through k g noise h later in
    let error := misread (bits P) n m A h in
    let (g, noise) := (image (bits P) n m A h error, error_span error) in
    match k with
    | O => goal_bound P G (tightened n (fun _ => true) (best_of 0 ascend) g noise) noise (best_of 0 ascend)
    | S k => coupled_from k g noise ascend
    end.
End Coupled.

Definition coupled_leaf : leaf := fun P G X node =>
  do _ <- record node ["rule"%string] [];
  require (count G =? 1)%nat else "this rule bounds one row, so the rule `rows` must come first";
  require every (S (depth P)) (fun k => every (width P k) (ranged P k))
    else "this rule needs bounds on all inputs, and the biases";
  let places := (bits P + guard_bits)%Z in
  let row := row_span P G places in
  let terrains := memo (S (depth P)) (terrain_of P X) in
  Ok (fixed_point (if (dimension P =? 0)%nat then 0
                   else coupled_from P G X terrains (depth P) row row (fun _ _ => (0%Z, None))) (places + bits P)).

Section Sound.
  Variables (P : problem) (G : goal) (X : region) (s : state) (last : vector).
  Hypotheses (WF : well_formed P) (L : lies_in P G X s) (Ranged : forall k i, is_unit P k i -> ranged P k i = true).
  Local Notation T := (terrain_of P X).
  Let Bits := bits_nonneg P WF.
  Let Point := state_point _ _ _ _ L.
  Let Contains := state_contained _ _ _ _ L.

  Definition ascends (n k : nat) (noise : span) (ascend : ascent) (x : vector) : Prop :=
    exists v, inside n noise (fun j => x j - v j) /\ forall centred row,
      applied n row v <= IZR (fst (ascend centred row)) + perhaps (width P k) (snd (ascend centred row))
        (scaled_a P (sz s) k).

  Lemma best_dominates n k noise ascend x : (k <= depth P)%nat -> ascends n k noise ascend x ->
    dominated n noise (best_of P T k ascend) x.
  Proof.
    intros K (v & Noise & Above). exists v. split; [easy|]. intros row. unfold best_of. rewrite min_IZR.
    apply Rmin_glb; [specialize (Above false row)|specialize (Above true row)]; destruct (ascend _ row) as [total on_a];
      pose proof (to_inputs_bounds P X _ WF Point Contains Ranged k on_a K); rewrite plus_IZR; cbn [fst snd] in *; lra.
  Qed.

  Lemma tightened_inside n wanted largest g noise x : dominated n noise largest x -> inside n g x ->
    inside n (tightened P n wanted largest g noise) x.
  Proof.
    intros (v & Noise & Largest) I. apply (narrowed_by_inside _ Bits _ _ _ _ _ _ v); auto. intros j sign J.
    eapply Rle_trans; [right|apply Largest]. unfold applied, set.
    rewrite (sum_single _ _ j J), Nat.eqb_refl, mult_IZR, one_real by (easy || intros i _ ->%Nat.eqb_neq; lra). lra.
  Qed.

  Lemma hulls_hold k i hull : is_unit P k i -> slope_hulls P X k i = Some hull ->
    in_polygon hull (scaled_z P (sz s) k i) (slope s k i * two (bits P)).
  Proof.
    intros U. pose proof (slope_true _ _ _ _ L k i U) as Slope. unfold slope_hulls, memo, unit_slope in *.
    destruct (smooth P k i); [|easy]. destruct (several_slopes X k i); [|easy]. intros H.
    eapply (slope_hull_true _ (asks_truly P WF)); eauto using bits_large. apply (z_range _ _ _ _ L); auto.
  Qed.

  Lemma ascends_through k g noise later x : (k <= depth P)%nat -> inside (width P k) g x ->
    ascends (width P k) k noise later x -> let h := sloped_span (bits P) (width P k) (slope_span (X k)) g in
    ascends (fan_in P k) (pred k) (error_span (misread (bits P) (fan_in P k) (width P k) (maps P k) h))
      (ascend_through P X T k g noise h later) (before P (slope s) k x).
  Proof.
    intros K I (v & Noise & Later) h. pose proof (maps_approximate P k WF K) as A.
    pose proof (slopes_inside P G X s L k K) as S. pose proof (sloped_inside _ Bits _ _ _ _ _ S I) as H. fold h in H.
    eexists. split; [exact (noise_inside _ _ _ _ _ Bits A _ _ H)|]. intros centred row.
    eapply Rle_trans; [exact (pushed_bounds _ _ _ _ _ Bits A _ _ row H)|]. unfold ascend_through.
    set (w := pushed _ _ _ _).
    pose proof (planes_substitute _ _ _ _ _ _ (slope_hulls P X k) _ _ _ _ Bits S (z_inside P X _ Contains Ranged k K)
                  I Noise (fun i hull J => hulls_hold k i hull (conj K J)) centred w) as Planes. cbv zeta in Planes.
    set (F := chosen_planes _ _ _ _ _ _ _ centred) in *.
    replace (if centred then _ else _) with F by now destruct centred.
    specialize (Later centred (tilted (bits P) (width P k) (on_v F) w)). destruct (later _ _) as [total on_a].
    pose proof (fall_bounds P X _ WF Point Contains Ranged k (z_form (bits P) (width P k) F w) on_a K) as Fall.
    destruct (fall _ _ _ _ _) as [fallen next]. cbn [fst snd] in *. rewrite !plus_IZR. lra.
  Qed.

  Lemma coupled_bounds : forall k g noise later, (k <= depth P)%nat ->
    inside (width P k) g (covector P (slope s) last k) ->
      ascends (width P k) k noise later (covector P (slope s) last k) ->
    sum (dimension P) (fun j => first_covector P (slope s) last j * st s j) * two (bits P)
    <= IZR (coupled_from P G X T k g noise later).
  Proof.
    induction k as [k IH] using lt_wf_ind. intros g noise later K I Later.
    apply (tightened_inside _ (several_slopes X k) _ _ _ _ (best_dominates _ _ _ _ _ K Later)) in I.
    pose proof (ascends_through _ _ _ _ _ K I Later) as Next. pose proof (maps_approximate P k WF K) as A.
    apply (sloped_inside _ Bits _ _ _ _ _ (slopes_inside P G X s L k K)) in I.
    pose proof (image_inside _ _ _ _ _ Bits A _ _ _ _ I (fun j => misread_bounds _ _ _ _ _ Bits A _ _ j I)) as Image.
    destruct k as [|k].
    - apply best_dominates in Next; [|easy]. apply goal_bounds; [easy|apply L|now apply tightened_inside|easy].
    - apply (IH k); [lia|lia|..]; now rewrite covector_before.
  Qed.
End Sound.

Theorem coupled_leaf_sound : sound_leaf coupled_leaf.
Proof.
  intros P G X node bound WF H s L.
  assert (Places : (0 <= bits P + guard_bits)%Z) by (destruct WF; unfold guard_bits; lia).
  step H as _ _. step H as One%Nat.eqb_eq. step H as Ranged. injection H as <-. apply (goal_from_gradient P G X); auto.
  apply coupled_bounds; auto; rewrite ?covector_last.
  - intros k i [K I]. rewrite every_true in Ranged. now apply (proj1 (every_true _ _) (Ranged k ltac:(lia))).
  - now apply row_inside.
  - destruct (row_dominated P G _ Places) as (v & Noise & Zero). exists v. split; [easy|]. intros _ row. simpl.
    specialize (Zero row). lra.
Qed.
