(** An enclosure of erf: far out its tail, and elsewhere the integral of the Taylor series of exp (- t^2). *)

From Lip Require Export Curves.Gauss Curves.Elementary.

Lemma area_series x n : let y := - (x * x) in exists t, Rabs t <= 1 /\
  area x = x * (sum (S n) (fun k => / INR (2 * k + 1) * monomial y k) + t * (monomial y n * y)).
Proof.
  intros y. set (P n u := sum n (fun k => u ^ S (2 * k) * (/ INR (2 * k + 1) * monomial y k))).
  assert (D : forall m u, derives (P m) u (sum m (fun k => exp 0 * monomial (u * u * y) k))).
  { intros m u. induction m; [unfold P; cbn [sum]; now derive|].
    change (P (S m)) with (fun u => P m u + u ^ S (2 * m) * (/ INR (2 * m + 1) * monomial y m)). derive.
    cbn [sum pred]. rewrite monomial_scaled, pow_sqr, exp_0, Nat.add_1_r. field. now apply not_0_INR. }
  destruct (mean_slope (fun u => area (u * x) - x * P (S n) u)
    (fun u => x * (exp (u * u * y) - sum (S n) (fun k => exp 0 * monomial (u * u * y) k))) 0 1) as (u & U & E).
  { intros u _. specialize (D (S n) u). derive. replace (- (u * x * (u * x))) with (u * u * y) by (unfold y; ring).
    ring. }
  assert (W : 0 <= u * u <= 1) by (destruct U; nra).
  destruct (taylor (fun _ => exp) (u * u * y) n) as (v & V & T); [auto with derives|].
  exists ((1 - v) ^ n * exp (v * (u * u * y)) * (u * u) ^ S n). split.
  - destruct (unit_power (1 - v) n); [lra|]. destruct (unit_power _ (S n) W).
    destruct (exp_small (v * (u * u * y))); [assert (0 <= v * (u * u) * (x * x)) by (apply Rmult_le_pos; nra); unfold y;
      lra|].
    replace 1 with (1 * 1 * 1) at 2 by ring. repeat apply abs_mul_le; apply abs_le; lra.
  - rewrite T, monomial_scaled, Rmult_0_l, Rmult_1_l, area_zero in E. unfold P in E.
    rewrite (sum_zero _ (fun k => 0 ^ _ * _)), (sum_ext _ _ (fun k => / INR (2 * k + 1) * monomial y k)) in E
      by (intros; rewrite ?pow1; simpl pow; lra).
    cbn [pow]. lra.
Qed.

(** 2 / sqrt PI *)
Definition erf_factor : Z -> span := cached (fun p => s_times 2 (s_inv p (s_sqrt p (s_pi p)))).

Lemma erf_factor_spans p : (0 <= p)%Z -> spans p (erf_factor p) (2 / sqrt PI).
Proof. intros. unfold erf_factor, cached. now enclose. Qed.

#[export] Hint Resolve erf_factor_spans : spans.

(** The terms grow to about exp (x^2) before they fall, so they get 2 x^2 more places. *)
Definition erf_right (p n : Z) : span :=
  let size := up (n * n) (p + p) in let X := Between n n in
  if (3 * p <? 4 * size)%Z then s_reach (s_sub (whole p 1) (s_exp p (s_opp (s_mul p X X)))) (whole p 1) else
  let more := Z.abs (2 * size) in let q := (p + more)%Z in let X := finer more X in let Y := s_opp (s_mul q X X) in
  let (term, total) :=
    series q (fun k T => s_over T (Z.of_nat (2 * k + 1))) Y (Z.to_nat (4 * size + p / 3)) in
  s_mul p (erf_factor p) (coarser more (s_mul q X (s_add total (s_mul q (within_one q 1) (s_mul q term Y))))).

Definition erf_at (p n : Z) : span := if (0 <=? n)%Z then erf_right p n else s_opp (erf_right p (- n)).

Lemma erf_right_spans p n : (0 <= p)%Z -> (0 <= n)%Z -> spans p (erf_right p n) (erf (IZR n / two p)).
Proof.
  intros P N%IZR_le. pose proof (point_spans p P n) as X. unfold erf_right. set (x := IZR n / two p) in *.
  destruct (_ <? _)%Z.
  { eapply reach_spans, erf_tail; auto 9 with spans. pose proof (two_pos p P). destruct X. nra. }
  set (more := Z.abs _). assert (0 <= more /\ 0 <= p + more)%Z as [M Q] by lia. apply (finer_spans p P more _ _ M) in X.
  set (m := Z.to_nat _). set (Y := s_opp _). assert (spans (p + more) Y (- (x * x))) by (unfold Y; auto with spans).
  destruct (series_spans (p + more) (fun k T => s_over T (Z.of_nat (2 * k + 1))) (fun k => / INR (2 * k + 1)) Y
    (- (x * x)) m); [easy..|intros; enclose; rewrite <- INR_IZR_INZ; lra|].
  destruct (series _ _ _ _), (area_series x m) as (t & T%(within_one_spans _ Q) & E). unfold erf. fold (area x).
  rewrite E. apply mul_spans, coarser_spans; auto 9 with spans.
Qed.

Lemma erf_spans p A x : (0 <= p)%Z -> spans p A x -> spans p (s_rising (erf_at p) A) (erf x).
Proof.
  intros P. apply rising_spans; [easy|apply erf_rises|]. intros n. unfold erf_at.
  destruct (Z.leb_spec 0 n); [now apply erf_right_spans|].
  eapply spans_eq; [apply opp_spans, erf_right_spans; lia|]. rewrite opp_IZR, Ropp_div, erf_opp. lra.
Qed.

#[export] Hint Resolve erf_spans : spans.
