(** The derivative of erf, and its tail: 1 - exp (- x^2) <= erf x <= 1 for x >= 0.

    Let A x be the integral of exp (- t^2) from 0 to x, and B x that of exp (- x^2 (1 + t^2)) / (1 + t^2) from 0 to 1.
    Then A^2 + B has the derivative 0, so it is B 0 = PI / 4; and 0 <= B x <= exp (- x^2) PI / 4. *)

From Lip Require Export Curves.Calculus.

Lemma integrable f a b : continuity f -> Riemann_integrable f a b.
Proof.
  intros C.
  destruct (Rlt_le_dec a b) as [H%Rlt_le|H]; [|apply RiemannInt_P1]; now apply (continuity_implies_RiemannInt H).
Qed.

Lemma derives_integral f (I : forall x, Riemann_integrable f 0 x) x : continuity f ->
  derives (fun y => RiemannInt (I y)) x (f x).
Proof.
  intros C. assert (L : x - 1 <= x + 1) by lra.
  pose proof (RiemannInt_P28 (x := x) L (fun y _ => C y) ltac:(lra)) as H. set (P := primitive _ _) in H.
  apply (derivable_pt_lim_locally_ext (fun y => RiemannInt (I (x - 1)) + P y) _ x (x - 1) (x + 1)); [lra| |derive; lra].
  intros y Y. unfold P, primitive. do 2 (destruct (Rle_dec _ _); [|lra]). apply RiemannInt_P26.
Qed.

Definition area (x : R) : R := RiemannInt (bell_integrable x).

Lemma derives_area x : derives area x (exp (- (x * x))).
Proof. apply (derives_integral _ bell_integrable). reg. Qed.

#[export] Hint Resolve derives_area : derives.

Lemma area_zero : area 0 = 0.
Proof. apply RiemannInt_P9. Qed.

Lemma square_plus t : 1 + t * t <> 0.
Proof. nra. Qed.

#[local] Hint Resolve square_plus : derives.

Definition kernel (t x : R) : R := exp (- (x * x * (1 + t * t))) / (1 + t * t).

Lemma kernel_continuous x : continuity (fun t => kernel t x).
Proof. intros t. apply derivable_continuous_pt. eexists. unfold derivable_pt_abs, kernel. by_rules. Qed.

Definition rest (x t : R) : R := RiemannInt (integrable _ 0 t (kernel_continuous x)).

Lemma derives_rest x t : derives (rest x) t (kernel t x).
Proof. apply (derives_integral (fun t => kernel t x)), kernel_continuous. Qed.

#[local] Hint Resolve derives_rest : derives.

Lemma rest_zero x : rest x 0 = 0.
Proof. apply RiemannInt_P9. Qed.

Lemma kernel_bends t a b : bends_at_most (kernel t) (fun x => -2 * x * exp (- (x * x * (1 + t * t)))) 4 a b.
Proof.
  exists (fun x => (4 * (x * x * (1 + t * t)) - 2) * exp (- (x * x * (1 + t * t)))). intros x _. unfold kernel.
  split; [derive; field; nra|]. split; [derive; ring|]. set (u := x * x * (1 + t * t)).
  assert (0 <= u) by (apply Rmult_le_pos; nra). pose proof (exp_ineq1_le u). destruct (exp_small (- u)); [lra|].
  assert (exp u * exp (- u) = 1) by (rewrite exp_Ropp; field; lra). apply abs_le. clearbody u. split; nra.
Qed.

Lemma derives_whole_rest x : derives (fun y => rest y 1) x (-2 * exp (- (x * x)) * area x).
Proof.
  intros e E. exists (mkposreal (e / 2) ltac:(lra)). intros h H Small. simpl in Small.
  destruct (mean_slope (fun t => rest (x + h) t - rest x t + 2 * h * exp (- (x * x)) * area (x * t))
    (fun t => kernel t (x + h) - kernel t x - -2 * x * exp (- (x * x * (1 + t * t))) * (x + h - x)) 0 1) as (t & _ & M).
  { intros t _. derive. replace (- (x * x * (1 + t * t))) with (- (x * x) + - (x * t * (x * t))) by ring.
    rewrite exp_plus. ring. }
  pose proof (near_tangent _ _ _ _ _ x (x + h) (kernel_bends t (x - e) (x + e)) ltac:(lra) ltac:(cases; lra)) as N.
  rewrite Rmult_0_r, !Rmult_1_r, !rest_zero, area_zero in M. set (d := _ / h - _).
  assert (D : Rabs (d * h) <= 2 * (h * h)).
  { replace (d * h) with (rest (x + h) 1 - rest x 1 + 2 * h * exp (- (x * x)) * area x) by (unfold d; now field).
    rewrite abs_le in *. lra. }
  clear - D H Small. rewrite Rabs_mult in D. pose proof (Rabs_pos_lt h H).
  replace (h * h) with (Rabs h * Rabs h) in D by (cases; lra). nra.
Qed.

Lemma rest_range x : exp (- (x * x * 2)) * (PI / 4) <= rest x 1 <= exp (- (x * x)) * (PI / 4).
Proof.
  assert (G : forall s c, (forall t, 0 <= t <= 1 -> s * c <= s * exp (- (x * x * (1 + t * t)))) ->
    s * (rest x 0 - c * atan 0) <= s * (rest x 1 - c * atan 1)).
  { intros s c H.
    apply (rises (fun t => s * (rest x t - c * atan t))
      (fun t => (s * exp (- (x * x * (1 + t * t))) - s * c) * / (1 + t * t))); [lra|]. intros t T%H. split.
    - derive. unfold kernel. field. nra.
    - apply Rmult_le_pos; [lra|]. left. apply Rinv_0_lt_compat. nra. }
  rewrite rest_zero, atan_0, atan_1 in G. pose proof (Rle_0_sqr x). unfold Rsqr in *. split.
  - lapply (G 1 (exp (- (x * x * 2)))); [lra|]. intros t T. rewrite !Rmult_1_l. apply exp_rises.
    assert (t * t <= 1) by nra. nra.
  - lapply (G (-1) (exp (- (x * x)))); [lra|]. intros t T. apply Rmult_le_compat_neg_l, exp_rises; nra.
Qed.

Lemma area_squared x : area x * area x + rest x 1 = PI / 4.
Proof.
  destruct (mean_slope (fun y => area y * area y + rest y 1) (fun _ => 0) 0 x) as (_ & _ & E).
  { intros y _. pose proof (derives_whole_rest y). derive. ring. }
  pose proof (rest_range 0) as B. rewrite !Rmult_0_l, Ropp_0, exp_0, area_zero in *. lra.
Qed.

Lemma root_pi : 0 < sqrt PI /\ sqrt PI * sqrt PI = PI.
Proof. pose proof PI_RGT_0. split; [now apply sqrt_lt_R0|apply sqrt_sqrt; lra]. Qed.

Lemma erf_slope_pos x : 0 < 2 / sqrt PI * exp x.
Proof. apply Rmult_lt_0_compat, exp_pos. apply Rdiv_lt_0_compat, root_pi. lra. Qed.

Lemma derives_erf x : derives erf x (2 / sqrt PI * exp (- (x * x))).
Proof. change erf with (fun x => 2 / sqrt PI * area x). derive. ring. Qed.

#[export] Hint Resolve derives_erf : derives.

Lemma erf_rises x y : x <= y -> erf x <= erf y.
Proof. intros. eapply rises; [easy|]. split; [apply derives_erf|left; apply erf_slope_pos]. Qed.

Lemma erf_zero : erf 0 = 0.
Proof. unfold erf. rewrite RiemannInt_P9. lra. Qed.

Lemma erf_opp x : erf (- x) = - erf x.
Proof.
  destruct (mean_slope (fun y => erf (- y) + erf y) (fun _ => 0) 0 x) as (_ & _ & E).
  { intros y _. derive. rewrite Rmult_opp_opp. ring. }
  rewrite Ropp_0, erf_zero in E. lra.
Qed.

Lemma erf_squared x : 1 - exp (- (x * x)) <= erf x * erf x <= 1.
Proof.
  destruct root_pi as [P E]. pose proof (rest_range x). pose proof (exp_pos (- (x * x * 2))). pose proof PI_RGT_0.
  assert (erf x * erf x * (PI / 4) = PI / 4 - rest x 1); [|clear P E; split; nra].
  rewrite <- (area_squared x) at 2. unfold erf. fold (area x). rewrite <- E at 3. field. lra.
Qed.

Lemma erf_tail x : 0 <= x -> 1 - exp (- (x * x)) <= erf x <= 1.
Proof. intros H%erf_rises. rewrite erf_zero in H. pose proof (erf_squared x). assert (erf x <= 1) by nra. nra. Qed.
