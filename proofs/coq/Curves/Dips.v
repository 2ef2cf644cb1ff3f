(** GELU, SiLU and Mish are z times a gate. Their second derivative changes sign once on each side of 0, and their
    slope once, below 0. proofs/smooth.md has the arguments in prose. Bisection encloses these three roots. *)

From Lip Require Export Curves.Branches.

(** On y > 0, F is positive and then negative. *)
Definition crosses_once (F : R -> R) : Prop := forall x y, 0 < x < y -> F x <= 0 -> F y < 0.

Lemma crosses_by F P H : (forall y, 0 < y -> F y = P y * H y /\ 0 < P y) -> crosses_once H -> crosses_once F.
Proof.
  intros E C x y L. destruct (E x ltac:(lra)) as [-> ?], (E y ltac:(lra)) as [-> ?]. intros.
  assert (H y < 0); [apply (C x)|]; nra.
Qed.

Record dips (g : formula) : Prop := {
  gate_shape : forall x, (0 <= x -> 0 < derivative 0 g x) /\ derivative 0 g x <= 1 /\ 0 < derivative 1 g x;
  bend_crosses : forall side, side = 1 \/ side = -1 -> crosses_once (fun y => derivative 2 (FMul FVar g) (side * y));
  slope_crosses : crosses_once (fun y => derivative 1 (FMul FVar g) (-1 * y)) }.

Definition constant (e : formula) (c : R) : Prop := forall x, jet_at e x = Jet c 0 0 0.

Lemma gelu_dips e c : constant e c -> 0 < c -> dips (erf_gate e).
Proof.
  intros E C. set (bell u := 2 / sqrt PI * exp (- (u * u))).
  assert (B : forall u, 0 < bell u) by (intros; apply erf_slope_pos). split.
  - intros x. jets. rewrite E. jets. fold (bell (c * x)). specialize (B (c * x)). pose proof (erf_squared (c * x)).
    split; [|split; nra]. intros X. pose proof (erf_rises 0 (c * x) ltac:(nra)). rewrite erf_zero in *. lra.
  - intros side S. apply (crosses_by _ (fun y => c * bell (c * (side * y))) (fun y => 1 - c * y * (c * y))).
    + intros y _. split; [|now apply Rmult_lt_0_compat]. jets. rewrite E. jets. unfold bell.
      destruct S as [-> | ->]; lra.
    + intros x y L. assert (0 < c * x < c * y) by nra. nra.
  - set (G u := 1 - erf u - u * bell u). apply (crosses_by _ (fun _ => / 2) (fun y => G (c * y))).
    { intros y _. jets. rewrite E. jets. replace (c * (-1 * y)) with (- (c * y)) by ring.
      rewrite erf_opp, Rmult_opp_opp. unfold G, bell. lra. }
    intros x y L. assert (U : 0 < c * x < c * y) by nra. revert U. generalize (c * x) (c * y). intros u v U Start.
    destruct (Rlt_or_le 1 v).
    + pose proof (erf_tail v ltac:(lra)). pose proof (exp_pos (- (v * v))). destruct root_pi. pose proof PI_4.
      assert (1 <= 2 / sqrt PI) by (assert (2 / sqrt PI * sqrt PI = 2) by (field; lra); assert (sqrt PI <= 2) by nra;
        nra).
      assert (1 < v * (2 / sqrt PI)) by nra. unfold G, bell. nra.
    + destruct (MVT_cor2 G (fun w => 2 * (w * w - 1) * bell w) u v) as (w & M & W); [easy| |].
      { intros w _. unfold G, bell. derive. ring. }
      specialize (B w). assert (w * w < 1) by nra. assert (0 < (1 - w * w) * bell w) by nra. nra.
Qed.

Lemma silu_dips ea eb a b : constant ea a -> constant eb b -> 0 < a -> 0 <= b -> dips (sigmoid_gate ea eb).
Proof.
  intros Ea Eb A B. set (s y := sigmoid (y * (a + b * (y * y)))). set (rate y := a + 3 * (b * (y * y))).
  assert (S : forall y, 0 < s y < 1) by (intros; apply sigmoid_range).
  assert (Rate : forall y, a <= rate y) by (intros y; unfold rate; pose proof (Rle_0_sqr y); unfold Rsqr in *; nra).
  assert (Grow : forall x y, 0 < x < y -> s x < s y /\ rate x <= rate y).
  { intros x y L. assert (0 <= b * (x * x) <= b * (y * y)) by (assert (0 < x * x < y * y) by nra; nra).
    split; [apply sigmoid_increases; nra|unfold rate; lra]. }
  assert (Odd : forall y, s (-1 * y) = 1 - s y) by (intros; unfold s; rewrite <- sigmoid_opp; f_equal; ring).
  split.
  - intros x. jets. rewrite Ea, Eb. jets. fold (s x). specialize (S x). specialize (Rate x). do 2 (split; [lra|]).
    apply Rmult_lt_0_compat; [nra|unfold rate in Rate; lra].
  - intros side Side.
    apply (crosses_by _ (fun y => s y * (1 - s y) * (rate y * rate y))
      (fun y => (4 * rate y - 2 * a) / (rate y * rate y) - y * (2 * s y - 1))).
    + intros y _. specialize (S y). specialize (Rate y). split; [|apply Rmult_lt_0_compat; nra].
      jets. rewrite Ea, Eb. jets. fold (s (side * y)). unfold rate in *.
      destruct Side as [-> | ->]; rewrite ?Odd, ?Rmult_1_l; field; lra.
    + intros x y L. destruct (Grow x y L) as [? R]. generalize (Rate x). revert R. generalize (rate x) (rate y).
      intros r r' R Ra.
      assert (/ 2 < s x) by (rewrite <- sigmoid_zero; apply sigmoid_increases, Rmult_lt_0_compat; nra).
      enough (0 <= (4 * r - 2 * a) / (r * r) - (4 * r' - 2 * a) / (r' * r')) by nra.
      replace (_ - _) with (2 * (r' - r) * (r * (r' - a) + r' * (r - a)) * / (r * r * (r' * r'))) by (field; lra).
      apply Rmult_le_pos; [apply Rmult_le_pos; nra|]. left. apply Rinv_0_lt_compat, Rmult_lt_0_compat; nra.
  - apply (crosses_by _ (fun y => 1 - s y) (fun y => 1 - y * rate y * s y)).
    + intros y _. specialize (S y). jets. rewrite Ea, Eb. jets. fold (s (-1 * y)). rewrite Odd. unfold rate. lra.
    + intros x y L. destruct (Grow x y L). specialize (S x). specialize (Rate x).
      assert (0 < x * rate x < y * rate y) by nra. nra.
Qed.

Section Mish.
  Let g := f_tanh (FApply FSoftplus FVar).
  Let D w := w * w + 2 * w + 2.
  Let rise w := 4 * w * (w + 1) / (D w * D w).
  Let q w := 1 + w / (w + 1) - 4 * w * (w + 1) / D w.

  Lemma mish_gate x : let w := exp x in
    derivative 0 g x = w * (w + 2) / D w /\ derivative 1 g x = rise w /\ derivative 2 g x = rise w * q w.
  Proof.
    intros w. pose proof (exp_pos x). unfold g. jets. rewrite !sigmoid_exp.
    replace (2 * softplus x) with (softplus x + softplus x) by ring. unfold softplus.
    rewrite exp_plus, exp_ln by apply one_plus_exp. fold w in H |- *. unfold rise, q, D. repeat split; field; nra.
  Qed.

  Lemma mish_rises w : 0 < w -> 0 < rise w.
  Proof. intros. apply Rdiv_lt_0_compat; unfold D; [|apply Rmult_lt_0_compat]; nra. Qed.

  Lemma mish_ratio_falls v w : 0 < v <= w -> q w <= q v.
  Proof.
    intros L.
    apply Ropp_le_cancel, (rises (fun w => - q w)
      (fun w => (4 * (w * w + 4 * w + 2) * ((w + 1) * (w + 1)) - D w * D w) * / (D w * D w * ((w + 1) * (w + 1)))));
        [easy|].
    intros u U. unfold q, D. assert (0 < u + 1 /\ 0 < u * u + 2 * u + 2) as [] by nra. split; [derive; field; lra|].
    apply Rmult_le_pos; [|left; apply Rinv_0_lt_compat; now repeat apply Rmult_lt_0_compat].
    assert (0 < u ^ 2 /\ 0 < u ^ 3 /\ 0 < u ^ 4) by (repeat split; apply pow_lt; lra). lra.
  Qed.

  Lemma mish_dips : dips g.
  Proof.
    assert (Product : forall x, derivative 1 (FMul FVar g) x = derivative 0 g x + x * derivative 1 g x /\
      derivative 2 (FMul FVar g) x = 2 * derivative 1 g x + x * derivative 2 g x) by (intros; clearbody g; jets; lra).
    split.
    - intros x. destruct (mish_gate x) as (-> & -> & _). pose proof (exp_pos x) as W. revert W. generalize (exp x).
      intros w W. assert (0 < D w) by (unfold D; nra).
      assert (E : w * (w + 2) / D w * D w = w * (w + 2)) by (field; lra).
      split; [intros _; apply Rdiv_lt_0_compat; nra|]. split; [unfold D in *; nra|now apply mish_rises].
    - intros side Side.
      apply (crosses_by _ (fun y => rise (exp (side * y))) (fun y => 2 + side * y * q (exp (side * y)))).
      + intros y _. split; [|apply mish_rises, exp_pos]. rewrite (proj2 (Product _)).
        destruct (mish_gate (side * y)) as (_ & -> & ->). ring.
      + intros x y L. assert (side * q (exp (side * y)) <= side * q (exp (side * x))); [|revert H].
        { destruct Side as [-> | ->]; [apply Rmult_le_compat_l|apply Rmult_le_compat_neg_l]; try lra;
            apply mish_ratio_falls; (split; [apply exp_pos|apply exp_rises; lra]). }
        rewrite !(Rmult_comm side x), !(Rmult_comm side y), !Rmult_assoc.
        generalize (side * q (exp (y * side))) (side * q (exp (x * side))). intros v u ? ?. assert (u < 0) by nra. nra.
    - set (ratio w := (w + 2) * D w / (4 * (w + 1))).
      apply (crosses_by _ (fun y => rise (exp (-1 * y))) (fun y => ratio (exp (-1 * y)) - y)).
      + intros y _. split; [|apply mish_rises, exp_pos]. rewrite (proj1 (Product _)).
        destruct (mish_gate (-1 * y)) as (-> & -> & _). pose proof (exp_pos (-1 * y)). unfold ratio, rise, D. field.
        nra.
      + intros x y L. enough (ratio (exp (-1 * y)) <= ratio (exp (-1 * x))) by lra. pose proof (exp_pos (-1 * y)).
        apply (rises ratio (fun w => (2 * (w + 1) * (w + 1) * (w + 1) + w * (w + 2)) * / (4 * (w + 1) * (w + 1))));
          [apply exp_rises; lra|]. intros w W. unfold ratio, D. assert (0 < 4 * (w + 1)) by lra.
          split; [derive; field; lra|].
        apply Rmult_le_pos; [|left; apply Rinv_0_lt_compat]; nra.
  Qed.
End Mish.

Lemma gate_dips c g : supported c = true -> gate c = Some g -> dips g.
Proof.
  assert (Const : forall q, constant (FConst q) (Q2R q)) by easy.
  intros S G. destruct c as [| | | | |[c|]|a b| | | | | | | | | | |]; try easy; injection G as <-; simpl in S.
  - apply (gelu_dips _ _ (Const c)), positive_ratio, S.
  - apply (gelu_dips _ (/ sqrt 2)); [|apply Rinv_0_lt_compat, Rlt_sqrt2_0]. intros x. jets. unfold jet_chain. jets.
    f_equal; ring.
  - apply andb_true_iff in S as [?%positive_ratio B%Qle_bool_iff%Qle_Rle]. rewrite Q2R_zero in B. eauto using silu_dips.
  - pose proof (sqrt_lt_R0 _ two_over_pi). set (r := sqrt _) in H.
    apply (silu_dips _ _ (2 * r) (44715 / 1000000 * (2 * r))); try lra; intros x; jets; unfold jet_map; jets;
      unfold r; f_equal; lra.
  - apply mish_dips.
Qed.

(** * Bisection *)

(** F encloses a function at each point. The search for the binary digits of [low] needs no proof. *)
Definition crossing (p : Z) (F : Z -> span) : span :=
  let coarse := (p / 4)%Z in
  let low := fold_right (fun e low => let next := (low + Z.shiftl 1 (coarse + Z.of_nat e))%Z in
                                      if surely_positive (F next) then next else low)
               0%Z (seq 0 (Z.to_nat (p - coarse + 64))) in
  let high := (low + Z.shiftl 2 coarse)%Z in
  if (0 <? low)%Z && (0 <? high)%Z && surely_positive (F low) && surely_positive (s_opp (F high))
  then Between low high else Anything.

Lemma crossing_signs p F f : (0 <= p)%Z -> crosses_once f -> (forall n, spans p (F n) (f (IZR n / two p))) ->
  crossing p F = Anything \/ exists l h, crossing p F = Between l h /\ 0 < IZR l / two p /\ 0 < IZR h / two p /\
    (forall y, 0 < y <= IZR l / two p -> 0 < f y) /\ (forall y, IZR h / two p <= y -> f y < 0).
Proof.
  intros P C H. unfold crossing. set (l := fold_right _ _ _). set (h := (l + _)%Z).
  destruct (_ && _) eqn:E; [right|now left].
  rewrite !andb_true_iff, !Z.ltb_lt in E. destruct E as [[[L%IZR_lt U%IZR_lt] Pos] Neg]. exists l, h.
  apply (positive_spans p P _ _ (H l)) in Pos. apply (positive_spans p P _ _ (opp_spans _ _ _ (H h))) in Neg.
  apply (fun H => Rdiv_lt_0_compat _ _ H (two_pos p P)) in L, U. do 3 (split; [easy|]). split.
  - intros y [Y [Less| ->]]; [|easy]. specialize (C y _ (conj Y Less)). lra.
  - intros y [Less|<-]; [apply (C _ y (conj U Less))|]; lra.
Qed.
