(** The spectral norm of a stencil: from its Gram matrix on one torus to a bound on any other. *)

From Lip Require Export Frequencies.Convolutions Frequencies.Circulants Frequencies.Sampling.

(** No block has a norm above the bound. *)
Definition norm_below (T : torus) (h w : nat) (s : stencil) (bound : R) : Prop :=
  forall k turn p q, 2 * block_form h w s (fun o => angle T k o + turn) p q <= bound * (squared h p + squared w q).

Lemma norm_on_torus T h w s bound u v : norm_below T h w s bound -> periodic T u -> periodic T v ->
  2 * stencil_form T h w s u v <= bound * (dot_on T h u u + dot_on T w v v).
Proof.
  intros H U V. apply Rmult_le_reg_l with (1 := volume_pos T).
  enough (2 * (IZR (volume T) * stencil_form T h w s u v)
          <= bound * (IZR (volume T) * dot_on T h u u + IZR (volume T) * dot_on T w v v)) by lra.
  rewrite by_frequencies, !squares_by_frequencies, <- sum_of_plus, <- !sum_of_scale by easy. apply sum_of_le.
  intros k _.
  eapply Rle_trans; [|apply (H k 0)]. right. do 2 f_equal. extensionality o. lra.
Qed.

Lemma norm_mirrored T h w s bound : norm_below T w h (mirrored s) bound -> norm_below T h w s bound.
Proof.
  intros H k turn p q. rewrite (Rplus_comm (squared h p)). eapply Rle_trans; [|apply (H k (- turn))]. right. f_equal.
  unfold block_form, mirrored. rewrite sum_of_map. apply sum_of_eq. intros [o m] _. unfold turned, flipped.
  cbn [fst snd].
  rewrite sum_of_swap, angle_opp, <- Ropp_plus_distr, cos_neg, sin_neg. termwise b _. termwise a _. lra.
Qed.

(** * The Gram matrix *)

Section Gram.
  Variables (h w : nat).

  Fixpoint pairs_of (s : stencil) : stencil :=
    match s with
    | [] => []
    | t :: s => map (fun u => ((fst u - fst t)%cell, product h w h (snd u) (flipped (snd t)))) s ++ pairs_of s
    end.

  (** A stencil with the quadratic form of limit² I - M Mᵀ. One tap stands for itself and for its mirror image. *)
  Definition gram_gap (limit : Z) (s : stencil) : stencil :=
    let own := total_matrix h h (map (fun t => product h w h (snd t) (flipped (snd t))) s) in
    let others := gather compare_cells (fun p q => total_matrix h h [p; q]) (fun _ => false)
      (fun t => [t]) (pairs_of s) in
    (origin, fun a b => diagonal (fun _ => limit * limit) a b - own a b)%Z
    :: map (fun t => (fst t, fun a b => -2 * snd t a b)%Z) others.

  Variables (T : torus) (k : cell) (turn : R) (p : complex).

  (** What one tap makes of p, from the left. *)
  Let real (t : cell * matrix) b :=
    \sum_(a < h) IZR (snd t a b) * (re p a * cos (angle T k (fst t) + turn) - im p a * sin (angle T k (fst t) + turn)).
  Let imaginary (t : cell * matrix) b :=
    \sum_(a < h) IZR (snd t a b) * (im p a * cos (angle T k (fst t) + turn) + re p a * sin (angle T k (fst t) + turn)).

  Lemma turned_product t u : turned h h (product h w h (snd u) (flipped (snd t))) (angle T k (fst u - fst t)) p p
    = \sum_(b < w) (real u b * real t b + imaginary u b * imaginary t b).
  Proof.
    unfold turned. setoid_rewrite product_real. setoid_rewrite <- sum_of_times.
    setoid_rewrite (sum_of_swap _ (seq 0 w)).
    rewrite sum_of_swap. apply sum_of_eq. intros b _. remember (real t b) as x eqn:X.
    remember (imaginary t b) as y eqn:Y.
    unfold real, imaginary. termwise a _. subst x y. unfold real, imaginary, flipped. termwise c _.
    replace (angle T k (_ - _)) with ((angle T k (fst u) + turn) - (angle T k (fst t) + turn))
      by (rewrite angle_sub; lra).
    rewrite cos_minus, sin_minus. unfold matrix. ring.
  Qed.

  Let left_image (s : stencil) : complex := {| re b := \sum_(t <- s) real t b; im b := \sum_(t <- s) imaginary t b |}.

  Lemma gram_gap_form limit s :
    block_form h h (gram_gap limit s) (angle T k) p p = IZR limit * IZR limit * squared h p - squared w (left_image s).
  Proof.
    assert (Zero : angle T k origin = 0) by (unfold angle; coordinates; lra).
    set (own := \sum_(t <- s) turned h h (product h w h (snd t) (flipped (snd t))) 0 p p).
    assert (Square : squared w (left_image s) = own + 2 * block_form h h (pairs_of s) (angle T k) p p).
    { unfold own, block_form. clear own.
      induction s as [|t s IH]; [unfold squared; rewrite sum_of_zero; simpl; intros; lra|].
      cbn [pairs_of sum_of]. rewrite sum_of_app, sum_of_map. cbn [fst snd]. setoid_rewrite turned_product.
      replace 0 with (angle T k (fst t - fst t)) at 1 by (rewrite angle_sub; lra).
      rewrite turned_product, (sum_of_swap s).
      enough (squared w (left_image (t :: s)) = squared w (left_image s)
              + \sum_(b < w) (real t b * real t b + imaginary t b * imaginary t b)
              + 2 * (\sum_(b < w) \sum_(u <- s) (real u b * real t b + imaginary u b * imaginary t b)))
                  by (unfold matrix in *; lra).
      unfold squared. termwise b _. rewrite sum_of_plus, !sum_of_times. cbn [left_image re im sum_of]. lra. }
    rewrite Square. unfold gram_gap. set (others := gather _ _ _ _ _).
    assert (Others : block_form h h others (angle T k) p p = block_form h h (pairs_of s) (angle T k) p p).
    { rewrite !block_hermitian. f_equal; extensionality a; extensionality b; unfold others;
        [rewrite (gather_sound _ _ _ (fun m => IZR (m a b)) (fun o => cos (angle T k o)))
        |rewrite (gather_sound _ _ _ (fun m => IZR (m a b)) (fun o => sin (angle T k o)))];
        try apply compare_cells_eq; try easy; try (intros; rewrite total_matrix_real; simpl; lra);
        apply sum_of_eq; intros; apply Rplus_0_r. }
    rewrite <- Others. clearbody others. unfold Rminus. rewrite Ropp_plus_distr, <- Rplus_assoc.
    unfold block_form. cbn [sum_of fst snd]. f_equal.
    - unfold own, turned, squared. rewrite Zero, cos_0, sin_0, (sum_of_swap s). termwise a A%in_below.
      rewrite (sum_of_swap s), <- mult_IZR,
        <- (diagonal_row h (fun _ => limit * limit)%Z (fun b => re p a * re p b + im p a * im p b)) by easy.
      termwise b _. rewrite minus_IZR, total_matrix_real, sum_of_map, sum_of_times. lra.
    - rewrite sum_of_map. unfold turned. termwise t _. termwise a _. termwise b _. cbn [fst snd]. rewrite mult_IZR.
      unfold matrix. lra.
  Qed.

  Lemma gram_bounds limit s q : (0 < limit)%Z -> 0 <= block_form h h (gram_gap limit s) (angle T k) p p ->
    2 * block_form h w s (fun o => angle T k o + turn) p q <= IZR limit * (squared h p + squared w q).
  Proof.
    intros L%IZR_lt. rewrite gram_gap_form. set (y := left_image s). intros H.
    replace (block_form _ _ _ _ _ _) with (\sum_(b < w) (re y b * re q b + im y b * im q b)).
    - clearbody y. apply Rmult_le_reg_l with (1 := L).
      apply Rle_trans with (squared w y + IZR limit * IZR limit * squared w q); [|lra]. unfold squared. termwise b _.
      pose proof (Rle_0_sqr (re y b - IZR limit * re q b)). pose proof (Rle_0_sqr (im y b - IZR limit * im q b)).
      unfold Rsqr in *. lra.
    - unfold block_form, turned. setoid_rewrite (sum_of_swap (seq 0 h)). rewrite (sum_of_swap s). termwise b _.
      cbn [y left_image re im]. termwise t _. unfold real, imaginary. termwise a _. unfold matrix. lra.
  Qed.
End Gram.

(** The smaller of the two Gram matrices is checked. *)
Definition require_norm (factor_bits : Z) (T : torus) (h w : nat) (s : stencil) (limit : Z) (hints : sealed) :
  result sealed :=
  require (0 <? limit)%Z else "a scaled weight exceeds the norm of a spectral step";
  if (h <=? w)%nat then require_psd_on_torus factor_bits T h (gram_gap h w limit s) hints
  else require_psd_on_torus factor_bits T w (gram_gap w h limit (mirrored s)) hints.

Theorem require_norm_sound factor_bits T h w s limit hints rest :
  require_norm factor_bits T h w s limit hints = Ok rest -> (0 < limit)%Z /\ norm_below T h w s (IZR limit).
Proof.
  intros H. step H as L%Z.ltb_lt. split; [easy|].
  destruct Nat.leb; apply require_psd_on_torus_sound in
  H; [|apply norm_mirrored]; intros k turn p q; now apply gram_bounds.
Qed.

(** * From one torus to another, an axis at a time *)

Theorem norm_elsewhere (T T' : torus) h w (s : stencil) bound share1 share2 share3 :
  covers s (fun t => x1 (fst t)) (x1 T) (x1 T') share1 -> covers s (fun t => x2 (fst t)) (x2 T) (x2 T') share2 ->
  covers s (fun t => x3 (fst t)) (x3 T) (x3 T') share3 ->
  norm_below T h w s bound -> norm_below T' h w s (bound / share1 / share2 / share3).
Proof.
  intros First Second Third H k turn p q. set (g (t : cell * matrix) a := turned h w (snd t) a p q).
  assert (Harmonic : forall t, harmonic (g t)) by (intros; apply turned_harmonic).
  set (part (axis : cell -> Z) n k (t : cell * matrix) := 2 * PI * (IZR k * IZR (axis (fst t)) / IZR n)).
  set (value n1 n2 n3 k1 k2 k3 turn := \sum_(t <- s) g t (part x1 n1 k1 t + part x2 n2 k2 t + part x3 n3 k3 t + turn)).
  set (B := bound * (squared h p + squared w q) / 2).
  assert (H0 : forall k1 k2 k3 turn, value (x1 T) (x2 T) (x3 T) k1 k2 k3 turn <= B).
  { intros k1 k2 k3 a. specialize (H (at_ k1 k2 k3) a p q).
    change (block_form _ _ _ _ _ _) with (value (x1 T) (x2 T) (x3 T) k1 k2 k3 a) in H.
    unfold B. lra. }
  assert (H1 : forall k2 k3 k1 turn, value (x1 T') (x2 T) (x3 T) k1 k2 k3 turn <= B / share1).
  { intros k2 k3 k1 a. eapply Rle_trans;
      [|apply (First g (fun t => part x2 (x2 T) k2 t + part x3 (x3 T) k3 t) B Harmonic) with (k := k1) (turn := a)].
    - right. apply sum_of_eq. intros. f_equal. unfold part, matrix. lra.
    - intros j c. eapply Rle_trans; [|apply (H0 j k2 k3 c)]. right. apply sum_of_eq. intros. f_equal.
      unfold part, matrix. lra. }
  assert (H2 : forall k1 k3 k2 turn, value (x1 T') (x2 T') (x3 T) k1 k2 k3 turn <= B / share1 / share2).
  { intros k1 k3 k2 a. eapply Rle_trans;
      [|apply (Second g (fun t => part x1 (x1 T') k1 t + part x3 (x3 T) k3 t) _ Harmonic) with (k := k2) (turn := a)].
    - right. apply sum_of_eq. intros. f_equal. unfold part, matrix. lra.
    - intros j c. eapply Rle_trans; [|apply (H1 j k3 k1 c)]. right. apply sum_of_eq. intros. f_equal.
      unfold part, matrix. lra. }
  assert (H3 : value (x1 T') (x2 T') (x3 T') (x1 k) (x2 k) (x3 k) turn <= B / share1 / share2 / share3).
  { apply (Third g (fun t => part x1 (x1 T') (x1 k) t + part x2 (x2 T') (x2 k) t) _ Harmonic). intros j c. apply H2. }
  change (block_form _ _ _ _ _ _) with (value (x1 T') (x2 T') (x3 T') (x1 k) (x2 k) (x3 k) turn). unfold B in H3. lra.
Qed.
