(** The smooth functions that never fall: `never_falls` of signs.py. An enclosure of their slopes cannot say so, since
    it is rounded outward. *)

From Lip Require Export Base.Answers.

Definition rising (c : curve) : bool :=
  match c with Tanh | Sigmoid | Softplus | Softsign | Erf | Exp => true | Elu a => Qle_bool 0 a | _ => false end.

Lemma erf_rises x y : x <= y -> erf x <= erf y.
Proof.
  intros L. assert (I : Riemann_integrable (fun t => exp (- (t * t))) x y) by (apply (continuity_implies_RiemannInt L);
    intros; reg).
  unfold erf. apply Rmult_le_compat_l; [apply Rle_mult_inv_pos, sqrt_lt_R0, PI_RGT_0; lra|].
  rewrite <- (RiemannInt_P26 (bell_integrable x) I (bell_integrable y)).
  pose proof (RiemannInt_P19 (RiemannInt_P14 x y 0) I L (fun t _ => Rlt_le _ _ (exp_pos _))) as Sign.
  rewrite RiemannInt_P15 in Sign. lra.
Qed.

Lemma quotient_le a b c d : 0 < b -> 0 < d -> a * d <= c * b -> a / b <= c / d.
Proof. intros. apply Rmult_le_reg_r with (b * d); [nra|]. field_simplify; lra. Qed.

Theorem rising_rises c x y : rising c = true -> x < y -> curve_value c x <= curve_value c y.
Proof.
  intros H L. pose proof (exp_increasing _ _ L). pose proof (exp_increasing (- y) (- x) ltac:(lra)).
  pose proof (exp_pos x). pose proof (exp_pos (- y)). destruct c; try discriminate H; cbn [curve_value].
  - unfold tanh, sinh, cosh. apply quotient_le; nra.
  - apply Rinv_le_contravar; lra.
  - apply Rlt_le, ln_increasing; lra.
  - apply Qle_bool_iff, Qle_Rle in H. rewrite Q2R_zero in H. destruct (Rle_dec 0 x), (Rle_dec 0 y); try nra.
    assert (exp x < 1) by (rewrite <- exp_0; apply exp_increasing; lra). nra.
  - apply quotient_le; cases; nra.
  - apply erf_rises. lra.
  - lra.
Qed.

Lemma rising_slope c z s : rising c = true -> is_slope c z s -> 0 <= s.
Proof.
  intros Rises Slope. destruct (Rle_dec 0 s); [easy|].
  destruct Slope as [H|H]; destruct (H (- s / 2) ltac:(lra)) as (d & ? & Near); specialize (Near (d / 2) ltac:(lra));
    apply abs_le in Near.
  - pose proof (rising_rises c z (z + 1 * (d / 2)) Rises ltac:(lra)). nra.
  - pose proof (rising_rises c (z + -1 * (d / 2)) z Rises ltac:(lra)). nra.
Qed.
