(** The calculus that the enclosures need: rules for derivatives, the mean value theorem, extremes, and the distance
    of a function from its tangent, its chord and its Taylor polynomial. *)

From Lip Require Export Statements.Curves Base.Arrays.

Notation derives := derivable_pt_lim.

Lemma derives_eq f x l l' : derives f x l -> l = l' -> derives f x l'.
Proof. now intros H <-. Qed.

Lemma derives_comp f g x l l' : derives g x l -> derives f (g x) l' -> derives (fun y => f (g y)) x (l' * l).
Proof. apply derivable_pt_lim_comp. Qed.

Lemma derives_inv x : x <> 0 -> derives Rinv x (- (/ x * / x)).
Proof.
  intros H. apply (derivable_pt_lim_ext (fun y => 1 / y)); [intros; lra|].
  eapply derives_eq; [apply (derivable_pt_lim_div _ _ _ _ _ (derivable_pt_lim_const 1 x) (derivable_pt_lim_id x) H)|].
  unfold Rsqr, id, fct_cte. now field.
Qed.

Create HintDb derives discriminated.
#[export] Hint Constants Opaque : derives.
#[export] Hint Resolve derives_inv derivable_pt_lim_exp derivable_pt_lim_sin derivable_pt_lim_cos derivable_pt_lim_ln
  derivable_pt_lim_sqrt derivable_pt_lim_atan : derives.

Ltac by_rules :=
  cbv beta; lazymatch goal with
  | |- derives (fun _ => ?c) _ _ => apply (derivable_pt_lim_const c)
  | |- derives (fun y => y) _ _ => apply derivable_pt_lim_id
  | |- derives (fun y => @?f y + @?g y) _ _ => apply (derivable_pt_lim_plus f g); by_rules
  | |- derives (fun y => @?f y - @?g y) _ _ => apply (derivable_pt_lim_minus f g); by_rules
  | |- derives (fun y => @?f y * @?g y) _ _ => apply (derivable_pt_lim_mult f g); by_rules
  | |- derives (fun y => @?f y / @?g y) _ _ => apply (derivable_pt_lim_mult f (fun y => / g y)); by_rules
  | |- derives (fun y => - @?f y) _ _ => apply (derivable_pt_lim_opp f); by_rules
  | |- derives (fun y => @?f y ^ ?n) _ _ =>
      apply (derives_comp (fun y => y ^ n) f); [by_rules|apply derivable_pt_lim_pow]
  | |- derives (fun y => ?f (@?g y)) _ _ =>
      first [eassumption|apply (derives_comp f g); [by_rules|solve [eauto with derives]]|solve [eauto with derives]]
  | |- _ => solve [eauto with derives]
  end.

(** Differentiate, and leave the equation between the result and the derivative in the goal. *)
Ltac derive := eapply derives_eq; [by_rules|cbv beta].

Definition between (a b x : R) : Prop := a <= x <= b \/ b <= x <= a.

Lemma mean_slope f f' a b : (forall x, between a b x -> derives f x (f' x)) ->
  exists x, between a b x /\ f b - f a = f' x * (b - a).
Proof.
  unfold between. intros H.
  destruct (Rtotal_order a b) as [L|[<-|L]]; [|exists a; lra|];
    destruct (MVT_cor2 f f' _ _ L) as (x & ? & ?); auto; exists x; lra.
Qed.

Lemma rises f f' a b : a <= b -> (forall x, a <= x <= b -> derives f x (f' x) /\ 0 <= f' x) -> f a <= f b.
Proof.
  intros L H. destruct (mean_slope f f' a b) as (x & B & E); unfold between in *; [intros; apply H; lra|].
  destruct (H x); nra.
Qed.

Lemma largest_at f f' a b x : a <= x <= b -> (forall y, a <= y <= b -> derives f y (f' y)) ->
  exists y, a <= y <= b /\ f x <= f y /\ (y = a \/ y = b \/ f' y = 0).
Proof.
  intros X H. destruct (continuity_ab_maj f a b) as (y & Top & Y); [lra|..].
  { intros y Y. apply derivable_continuous_pt. eexists. now apply H. }
  exists y. do 2 (split; auto). destruct Y as [[A|] [B|]]; auto. do 2 right.
  apply (deriv_maximum f a b y (exist _ _ (H y (conj (Rlt_le _ _ A) (Rlt_le _ _ B))))); auto. intros. apply Top. lra.
Qed.

(** The hypothesis of the next two lemmas: f has a second derivative of at most M on [a, b]. *)
Definition bends_at_most (f f' : R -> R) (M a b : R) : Prop :=
  exists f'', forall x, a <= x <= b -> derives f x (f' x) /\ derives f' x (f'' x) /\ Rabs (f'' x) <= M.

Lemma above_tangent f f' M a b c x s : bends_at_most f f' M a b -> a <= c <= b -> a <= x <= b -> s = 1 \/ s = -1 ->
  s * (f x - f c - f' c * (x - c)) <= M * ((x - c) * (x - c)) / 2.
Proof.
  intros [f'' H] C X S.
  destruct (mean_slope (fun y => M * ((y - c) * (y - c)) * / 2 - s * (f y - f' c * y))
              (fun y => M * (y - c) - s * (f' y - f' c)) c x) as (y & Y & E); unfold between in *.
  { intros y Y. destruct (H y) as [? _]; [lra|]. derive. field. }
  destruct (mean_slope f' f'' c y) as (z & Z & F); unfold between in *; [intros; apply H; lra|].
  destruct (H z) as (_ & _ & B%abs_le); [lra|]. rewrite F in E.
  assert (0 <= (M - s * f'' z) * ((y - c) * (x - c))) by (apply Rmult_le_pos; [destruct S; subst; lra|nra]). lra.
Qed.

Lemma near_tangent f f' M a b c x : bends_at_most f f' M a b -> a <= c <= b -> a <= x <= b ->
  Rabs (f x - f c - f' c * (x - c)) <= M * ((x - c) * (x - c)) / 2.
Proof.
  intros H C X. pose proof (above_tangent _ _ _ _ _ c x 1 H C X). pose proof (above_tangent _ _ _ _ _ c x (-1) H C X).
  apply abs_le. lra.
Qed.

Definition mix (t a b : R) : R := (1 - t) * a + t * b.

Lemma mix_near t a b a' b' e : 0 <= t <= 1 -> Rabs (a - a') <= e -> Rabs (b - b') <= e ->
  Rabs (mix t a b - mix t a' b') <= e.
Proof. unfold mix. rewrite !abs_le. nra. Qed.

Lemma mix_onto a b x : a <= x <= b -> exists t, 0 <= t <= 1 /\ x = mix t a b.
Proof.
  intros X. unfold mix. destruct (Req_dec a b); [exists 0; lra|]. exists ((x - a) / (b - a)).
  assert (E : (x - a) / (b - a) * (b - a) = x - a) by (field; lra). nra.
Qed.

Lemma near_chord f f' M a b t : bends_at_most f f' M a b -> a <= b -> 0 <= t <= 1 ->
  Rabs (f (mix t a b) - mix t (f a) (f b)) <= M * ((b - a) * (b - a)) / 8.
Proof.
  intros H L T. assert (X : a <= mix t a b <= b) by (unfold mix; nra).
  assert (0 <= M) by (destruct H as [? H], (H _ X) as (_ & _ & ?%abs_le); lra).
  pose proof (near_tangent _ _ _ _ _ _ a H X ltac:(lra)) as A.
  pose proof (near_tangent _ _ _ _ _ _ b H X ltac:(lra)) as B.
  apply (Rmult_le_compat_l (1 - t)) in A; [|lra]. apply (Rmult_le_compat_l t) in B; [|lra].
  assert (0 <= M * Rsqr ((b - a) * (2 * t - 1))) by (apply Rmult_le_pos; auto using Rle_0_sqr).
  rewrite <- (Rabs_pos_eq (1 - t)) in A at 1 by lra. rewrite <- (Rabs_pos_eq t) in B at 1 by lra.
  rewrite <- Rabs_mult in A, B. rewrite abs_le in *. unfold mix, Rsqr in *. lra.
Qed.

(** x^n / n! *)
Fixpoint monomial (x : R) (n : nat) : R := match n with O => 1 | S k => monomial x k * x / INR n end.

Lemma monomial_scaled u x n : monomial (u * x) n = u ^ n * monomial x n.
Proof. induction n; cbn [monomial pow]; [|rewrite IHn]; lra. Qed.

(** Taylor's theorem with Cauchy's remainder, for a function whose n-th derivative is F n. *)
Lemma taylor (F : nat -> R -> R) x n : (forall k y, derives (F k) y (F (S k) y)) ->
  exists u, 0 <= u <= 1 /\
    F O x = sum (S n) (fun k => F k 0 * monomial x k) + (1 - u) ^ n * F (S n) (u * x) * (monomial x n * x).
Proof.
  intros H. set (P n u := sum (S n) (fun k => F k (u * x) * (1 - u) ^ k * monomial x k)).
  destruct (mean_slope (P n) (fun u => (1 - u) ^ n * F (S n) (u * x) * (monomial x n * x)) 0 1) as (u & U & E).
  { intros u _. induction n; [unfold P; cbn [sum]; derive; simpl; lra|].
    change (P (S n)) with (fun u => P n u + F (S n) (u * x) * (1 - u) ^ S n * monomial x (S n)).
    derive. cbn [monomial pow pred]. field. now apply not_0_INR. }
  exists u. split; [destruct U; lra|]. replace (F O x) with (P n 1).
  - replace (sum _ _) with (P n 0); [lra|]. apply sum_ext. intros. rewrite Rmult_0_l, Rminus_0_r, pow1. lra.
  - unfold P. rewrite (sum_single _ _ O), Rmult_1_l; [simpl; lra|lia|]. intros [|k] _ ?; [easy|simpl; lra].
Qed.

Lemma unit_power u n : 0 <= u <= 1 -> 0 <= u ^ n <= 1.
Proof. induction n; simpl; nra. Qed.

(** * The exponential and the sigmoid *)

Lemma exp_rises x y : x <= y -> exp x <= exp y.
Proof. intros [?%exp_increasing| ->]; lra. Qed.

Lemma exp_small x : x <= 0 -> 0 < exp x <= 1.
Proof. intros H%exp_rises. rewrite exp_0 in H. auto using exp_pos. Qed.

Lemma one_plus_exp x : 0 < 1 + exp x.
Proof. pose proof (exp_pos x). lra. Qed.

#[export] Hint Resolve one_plus_exp Rgt_not_eq Rlt_gt : derives.

Lemma sigmoid_exp x : sigmoid x = exp x / (1 + exp x).
Proof. unfold sigmoid. rewrite exp_Ropp. pose proof (exp_pos x). field. lra. Qed.

Lemma sigmoid_opp x : sigmoid (- x) = 1 - sigmoid x.
Proof. rewrite (sigmoid_exp x). unfold sigmoid. rewrite Ropp_involutive. field. auto with derives. Qed.

Lemma sigmoid_range x : 0 < sigmoid x < 1.
Proof.
  assert (P : forall y, 0 < sigmoid y) by (intros; apply Rinv_0_lt_compat, one_plus_exp).
  generalize (P x) (P (- x)). rewrite sigmoid_opp. lra.
Qed.

Lemma sigmoid_increases x y : x < y -> sigmoid x < sigmoid y.
Proof.
  intros H%Ropp_lt_contravar%exp_increasing. apply Rinv_lt_contravar; [|lra].
  apply Rmult_lt_0_compat; apply one_plus_exp.
Qed.

Lemma sigmoid_zero : sigmoid 0 = / 2.
Proof. pose proof (sigmoid_opp 0) as H. rewrite Ropp_0 in H. lra. Qed.

Lemma tanh_sigmoid x : tanh x = 2 * sigmoid (2 * x) - 1.
Proof.
  replace (2 * x) with (x + x) by lra. unfold tanh, sinh, cosh. rewrite sigmoid_exp, exp_plus, exp_Ropp.
  pose proof (exp_pos x). field. nra.
Qed.

Lemma derives_sigmoid x : derives sigmoid x (sigmoid x * (1 - sigmoid x)).
Proof. unfold sigmoid. derive. field. auto with derives. Qed.

Lemma derives_softplus x : derives softplus x (sigmoid x).
Proof. unfold softplus. derive. rewrite sigmoid_exp. lra. Qed.

#[export] Hint Resolve derives_sigmoid derives_softplus : derives.
