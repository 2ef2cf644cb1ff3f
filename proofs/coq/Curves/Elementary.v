(** Enclosures of exp, ln, the sigmoid, softplus, sin, cos and PI, to any precision.

    The argument of exp, sin and cos is halved until a Taylor series converges quickly, and the result is doubled back.
    For ln, square roots bring the argument w so near 1 that 1 - 1 / w <= ln w <= w - 1 is enough. *)

From Coq Require Import Machin.
From Lip Require Export Curves.Spans.

(** * Series *)

(** x^n / n!, and the sum of c k (x^k / k!) over k <= n. *)
Fixpoint series (p : Z) (c : nat -> span -> span) (X : span) (n : nat) : span * span :=
  match n with
  | O => (whole p 1, c O (whole p 1))
  | S k =>
      let (term, total) := series p c X k in
      let term := s_over (s_mul p term X) (Z.of_nat n) in (term, s_add total (c n term))
  end.

Lemma series_spans p c a X x n : (0 <= p)%Z -> spans p X x -> (forall k T t, spans p T t ->
  spans p (c k T) (a k * t)) ->
  spans p (fst (series p c X n)) (monomial x n) /\
  spans p (snd (series p c X n)) (sum (S n) (fun k => a k * monomial x k)).
Proof.
  intros P H C. induction n; cbn [series].
  - split; [now apply whole_spans|]. eapply spans_eq; [now apply C, whole_spans|simpl; lra].
  - destruct (series p c X n) as [term total], IHn. cbn [fst snd] in *. set (next := s_over _ _).
    assert (spans p next (monomial x (S n))) by (unfold next; enclose; now rewrite <- INR_IZR_INZ).
    split; [easy|]. apply add_spans; auto.
Qed.

(** For |x| <= 2^-8 and a function with the derivatives c k at 0, and none above 3 near it. *)
Definition near_zero (p : Z) (c : nat -> Z) (X : span) : span :=
  let (term, total) := series p (fun k => s_times (c k)) X (Z.to_nat (p / 10 + 2)) in
  s_add total (s_mul p (within_one p 3) (s_mul p term X)).

Lemma near_zero_spans p c F X x : (0 <= p)%Z -> spans p X x -> (forall k y, derives (F k) y (F (S k) y)) ->
  (forall k, F k 0 = IZR (c k)) -> (forall k u, 0 <= u <= 1 -> Rabs (F k (u * x)) <= 3) ->
  spans p (near_zero p c X) (F O x).
Proof.
  intros P H D C B. unfold near_zero. set (n := Z.to_nat _). destruct (taylor F x n D) as (u & U & ->).
  destruct (series_spans p (fun k => s_times (c k)) (fun k => F k 0) X x n P H) as [T S].
  { intros. rewrite C. now apply times_spans. }
  destruct (series _ _ _ _). apply add_spans, mul_spans; auto with spans. apply within_one_spans; [easy|].
  rewrite <- (Rmult_1_l 3). apply abs_mul_le; [|auto]. apply abs_le. destruct (unit_power (1 - u) n); lra.
Qed.

(** So many halvings take n / 2^p to at most 2^-8. *)
Definition halvings (p n : Z) : Z := Z.max 0 (Z.log2 (Z.abs n) + 9 - p).

Lemma halved_small p n : (0 <= p)%Z -> Rabs (IZR n / two (p + halvings p n)) <= 1.
Proof.
  intros P. set (q := (p + _)%Z). assert (Q : (0 <= q /\ Z.log2 (Z.abs n) < q)%Z) by (unfold q, halvings; lia).
  assert (B : (Z.abs n <= 2 ^ q)%Z).
  { destruct (Z.eq_dec n 0) as [->|]; [lia|]. apply Z.lt_le_incl, Z.log2_lt_pow2; lia. }
  apply IZR_le in B. rewrite abs_IZR, abs_le in B. fold (two q) in B. pose proof (two_pos q (proj1 Q)).
  destruct (point_spans q (proj1 Q) n). apply abs_le. nra.
Qed.

Fixpoint repeated {A} (k : nat) (f : A -> A) (a : A) : A := match k with O => a | S k => repeated k f (f a) end.

Lemma doubled {A} (holds : A -> R -> Prop) f k : (0 <= k)%Z -> (forall a x, holds a x -> holds (f a) (2 * x)) ->
  forall a x, holds a (x / two k) -> holds (repeated (Z.to_nat k) f a) x.
Proof.
  intros K F a x. unfold two. rewrite <- (Z2Nat.id k K), <- pow_IZR, Nat2Z.id. revert a.
  induction (Z.to_nat k) as [|n IH]; simpl; intros a H; [now replace x with (x / 1) by lra|].
  apply IH. replace (x / 2 ^ n) with (2 * (x / (2 * 2 ^ n))); [auto|]. field. apply pow_nonzero. lra.
Qed.

Lemma over_two_plus x p k : (0 <= p)%Z -> (0 <= k)%Z -> x / two p / two k = x / two (p + k).
Proof. intros. rewrite two_plus by easy. unfold Rdiv. rewrite Rinv_mult. ring. Qed.

(** * The exponential *)

Definition exp_at (p n : Z) : span :=
  if (Z.shiftl 4096 p <? n)%Z then Anything else
  let k := halvings p n in let q := (p + k)%Z in
  coarser k (repeated (Z.to_nat k) (fun A => s_mul q A A) (near_zero q (fun _ => 1%Z) (Between n n))).

Definition s_exp (p : Z) : span -> span := s_rising (exp_at p).

Lemma exp_at_spans p n : (0 <= p)%Z -> spans p (exp_at p n) (exp (IZR n / two p)).
Proof.
  intros P. unfold exp_at. destruct (_ <? _)%Z; [easy|]. pose proof (halved_small p n P) as Small%abs_le.
  assert (K : (0 <= halvings p n)%Z) by apply Z.le_max_l. set (k := halvings p n) in *. assert (0 <= p + k)%Z by lia.
  apply coarser_spans; [easy..|]. apply (doubled (fun A x => spans (p + k) A (exp x))); [easy|..].
  - intros. enclose. rewrite <- exp_plus. f_equal. lra.
  - rewrite over_two_plus by easy.
    apply (near_zero_spans _ _ (fun _ => exp)); auto using point_spans, exp_0 with derives.
    intros _ u U. rewrite Rabs_pos_eq by apply Rlt_le, exp_pos. eapply Rle_trans, exp_le_3. apply exp_rises. nra.
Qed.

Lemma exp_spans p A x : (0 <= p)%Z -> spans p A x -> spans p (s_exp p A) (exp x).
Proof. intros P. apply rising_spans; auto using exp_rises, exp_at_spans. Qed.

(** * The logarithm *)

Fixpoint by_roots (q : Z) (k : nat) (W : span) : span :=
  match k with
  | O => s_reach (s_sub (whole q 1) (s_inv q W)) (s_sub W (whole q 1))
  | S k => s_times 2 (by_roots q k (s_sqrt q W))
  end.

Definition s_ln (p : Z) (A : span) : span :=
  if surely_positive A then coarser p (by_roots (p + p) (Z.to_nat p) (finer p A)) else Anything.

Lemma by_roots_spans q k : (0 <= q)%Z -> forall W w, 0 < w -> spans q W w -> spans q (by_roots q k W) (ln w).
Proof.
  intros Q. induction k; intros W w Pos H; cbn [by_roots].
  - apply (reach_spans q Q _ _ (1 - / w) _ (w - 1)); [auto with spans..|].
    generalize (exp_ineq1_le (ln w)) (exp_ineq1_le (- ln w)). rewrite exp_Ropp, exp_ln by easy. lra.
  - pose proof (sqrt_lt_R0 w Pos). eapply spans_eq; [apply times_spans, IHk, sqrt_spans, H; easy|].
    rewrite <- (sqrt_sqrt w) at 2; [rewrite ln_mult|]; lra.
Qed.

Lemma ln_spans p A x : (0 <= p)%Z -> spans p A x -> spans p (s_ln p A) (ln x).
Proof.
  intros P H. unfold s_ln. destruct (surely_positive A) eqn:E; [|easy].
  apply coarser_spans, by_roots_spans, finer_spans; eauto using positive_spans. lia.
Qed.

#[export] Hint Resolve exp_at_spans exp_spans ln_spans : spans.

(** * The sigmoid and softplus, through exp (- |x|) *)

Definition sigmoid_at (p n : Z) : span :=
  let right := s_inv p (s_add (whole p 1) (exp_at p (- Z.abs n))) in
  if (0 <=? n)%Z then right else s_sub (whole p 1) right.

Definition softplus_at (p n : Z) : span :=
  let left := s_ln p (s_add (whole p 1) (exp_at p (- Z.abs n))) in
  if (0 <=? n)%Z then s_add (Between n n) left else left.

Lemma sigmoid_spans p A x : (0 <= p)%Z -> spans p A x -> spans p (s_rising (sigmoid_at p) A) (sigmoid x).
Proof.
  intros P. apply rising_spans; [easy|intros y z [?%sigmoid_increases| ->]; lra|]. intros n. unfold sigmoid_at.
  destruct (Z.leb_spec 0 n); enclose; [rewrite Z.abs_eq by easy|rewrite Z.abs_neq, Z.opp_involutive by lia].
  - now rewrite opp_IZR, Ropp_div.
  - rewrite sigmoid_exp. field. auto with derives.
Qed.

Lemma softplus_spans p A x : (0 <= p)%Z -> spans p A x -> spans p (s_rising (softplus_at p) A) (softplus x).
Proof.
  intros P. apply rising_spans; [easy| |].
  { intros y z L. eapply rises; [easy|]. split; [apply derives_softplus|left; apply sigmoid_range]. }
  intros n. unfold softplus_at. pose proof (point_spans p P n).
  destruct (Z.leb_spec 0 n); enclose; [|now rewrite Z.abs_neq, Z.opp_involutive by lia].
  rewrite Z.abs_eq, opp_IZR, Ropp_div by easy. generalize (IZR n / two p). intros y.
  rewrite <- (ln_exp y), <- ln_mult at 1 by auto using exp_pos, one_plus_exp. rewrite exp_Ropp. unfold softplus.
  f_equal. field. apply Rgt_not_eq, exp_pos.
Qed.

(** * The sine and the cosine *)

Fixpoint quarter_turns {A} (negate : A -> A) (k : nat) (s c : A) : A :=
  match k with O => s | S k => quarter_turns negate k c (negate s) end.

Lemma wave_near_zero p a b X x : (0 <= p)%Z -> spans p X x -> Rabs (IZR a) <= 1 -> Rabs (IZR b) <= 1 ->
  spans p (near_zero p (fun k => quarter_turns Z.opp k a b) X) (IZR a * cos x + IZR b * sin x).
Proof.
  intros P H A B. set (t := quarter_turns Z.opp).
  assert (Twice : forall k a b, t (S (S k)) a b = (- t k a b)%Z) by (induction k; intros; [easy|apply IHk]).
  assert (Small : forall k a b, Rabs (IZR a) <= 1 -> Rabs (IZR b) <= 1 -> Rabs (IZR (t k a b)) <= 1).
  { induction k; intros; [easy|]. apply IHk; now rewrite ?opp_IZR, ?Rabs_Ropp. }
  apply (near_zero_spans _ _ (fun k y => IZR (t k a b) * cos y + IZR (t (S k) a b) * sin y)); [easy..| | |].
  - intros. derive. rewrite Twice, opp_IZR. ring.
  - intros. rewrite cos_0, sin_0. ring.
  - intros k u _. eapply Rle_trans; [apply Rabs_triang|]. apply Rle_trans with (1 * 1 + 1 * 1); [|lra].
    apply Rplus_le_compat; apply abs_mul_le; auto; apply abs_le; [apply COS_bound|apply SIN_bound].
Qed.

Definition on_circle (p : Z) (W : span * span) (x : R) : Prop := spans p (fst W) (sin x) /\ spans p (snd W) (cos x).

Definition wave_at (p n : Z) : span * span :=
  let k := halvings p n in let q := (p + k + k)%Z in let X := finer k (Between n n) in
  let double W := (s_times 2 (s_mul q (fst W) (snd W)), s_sub (whole q 1) (s_times 2 (s_mul q (fst W) (fst W)))) in
  let start a b := near_zero q (fun i => quarter_turns Z.opp i a b) X in
  let W := repeated (Z.to_nat k) double (start 0 1, start 1 0)%Z in
  (coarser (k + k) (fst W), coarser (k + k) (snd W)).

Lemma wave_at_spans p n : (0 <= p)%Z -> on_circle p (wave_at p n) (IZR n / two p).
Proof.
  intros P. unfold wave_at. assert (K : (0 <= halvings p n)%Z) by apply Z.le_max_l. set (k := halvings p n) in *.
  assert (0 <= p + k + k)%Z by lia. set (W := repeated _ _ _).
  enough (on_circle (p + k + k) W (IZR n / two p)) as []
    by (split; apply coarser_spans; rewrite ?Z.add_assoc; easy || lia).
  apply (doubled (on_circle (p + k + k))); [easy|..].
  - intros V x []. split; cbn [fst snd]; enclose; [rewrite sin_2a|rewrite cos_2a_sin]; ring.
  - rewrite over_two_plus by easy.
    split; (eapply spans_eq; [apply wave_near_zero|]); try (apply finer_spans, point_spans); try lia; cases; lra.
Qed.

(** Around the middle m, sin x = sin m + cos y (x - m) for some y of the interval. That is used twice. *)
Definition s_wave (p : Z) (A : span) : span * span :=
  let any := within_one p 1 in
  match A with
  | Between a b =>
      let m := down (a + b) 1 in let middle := wave_at p m in let T := s_sub A (Between m m) in
      let narrow W := (s_meet any (s_add (fst middle) (s_mul p (snd W) T)),
                       s_meet any (s_add (snd middle) (s_mul p (s_opp (fst W)) T))) in
      narrow (narrow (any, any))
  | Anything => (any, any)
  end.

Lemma wave_spans p A x : (0 <= p)%Z -> spans p A x -> on_circle p (s_wave p A) x.
Proof.
  intros P H. assert (Any : forall y, on_circle p (within_one p 1, within_one p 1) y).
  { split; apply within_one_spans, abs_le; auto using SIN_bound, COS_bound. }
  destruct A as [a b|]; [|apply Any]. cbv beta iota delta [s_wave]. set (m := down (a + b) 1).
  assert (M : spans p (Between a b) (IZR m / two p)).
  { destruct (point_spans p P m). simpl in H. assert (a <= b)%Z by (apply le_IZR; lra).
    assert (a <= m <= b)%Z as [?%IZR_le ?%IZR_le]; [|simpl; lra]. unfold m, down. rewrite Z.shiftr_div_pow2 by easy.
    change (2 ^ 1)%Z with 2%Z. Z.div_mod_to_equations. lia. }
  destruct (wave_at_spans p m P). pose proof (point_spans p P m). set (A := Between a b) in *.
  set (c := IZR m / _) in *.
  assert (Convex : forall y z, spans p A z -> between c z y -> spans p A y).
  { pose proof (two_pos p P). unfold between. simpl in *. intros y z Z [Y|Y]; nra. }
  revert x H. cbv zeta. set (all W := forall y, spans p A y -> on_circle p W y).
  assert (G : forall W, all W ->
    all (s_meet (within_one p 1) (s_add (fst (wave_at p m)) (s_mul p (snd W) (s_sub A (Between m m)))),
         s_meet (within_one p 1) (s_add (snd (wave_at p m)) (s_mul p (s_opp (fst W)) (s_sub A (Between m m)))))).
  { intros W All x X. split; (apply meet_spans; [apply Any|]).
    - destruct (mean_slope sin cos c x) as (y & [_ ?]%Convex%All & ?); auto with derives. enclose. lra.
    - destruct (mean_slope cos (fun y => - sin y) c x) as (y & [? _]%Convex%All & ?); auto with derives. enclose. lra. }
  apply (G (_, _)), (G (_, _)). intros y _. apply Any.
Qed.

(** * PI = 8 atan (1 / 3) + 4 atan (1 / 7) *)

Definition machin_term (p : Z) (i : nat) : span :=
  let n := Z.of_nat (2 * i + 1) in
  s_times ((-1) ^ Z.of_nat i) (s_over (s_add (s_over (whole p 2) (3 ^ n)) (s_over (whole p 1) (7 ^ n))) n).

Fixpoint machin (p : Z) (n : nat) : span :=
  match n with O => machin_term p 0 | S k => s_add (machin p k) (machin_term p n) end.

Definition pi_to (p : Z) : span :=
  let n := Z.to_nat (p / 6) in s_times 4 (s_reach (machin p (S (2 * n))) (machin p (2 * n))).

Lemma pi_to_spans p : (0 <= p)%Z -> spans p (pi_to p) PI.
Proof.
  intros P. assert (T : forall i, spans p (machin_term p i) (tg_alt PI_2_3_7_tg i)).
  { intros i. unfold machin_term, tg_alt, PI_2_3_7_tg, Ratan_seq. enclose.
    rewrite <- !pow_IZR, <- INR_IZR_INZ, !pow_inv. lra. }
  assert (M : forall n, spans p (machin p n) (sum_f_R0 (tg_alt PI_2_3_7_tg) n))
    by (induction n; cbn [machin sum_f_R0]; auto with spans).
  replace PI with (4 * (PI / 4)) by lra. eapply times_spans, reach_spans, PI_2_3_7_ineq; auto.
Qed.

Definition s_pi : Z -> span := cached pi_to.

Lemma pi_spans p : (0 <= p)%Z -> spans p (s_pi p) PI.
Proof. apply pi_to_spans. Qed.

#[export] Hint Resolve sigmoid_spans softplus_spans pi_spans : spans.
