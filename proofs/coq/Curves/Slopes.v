(** The one-sided derivatives of a curve are those of its branches; and a bound on all of them, if there is one. *)

From Lip Require Export Base.Answers Curves.Extremes.

Lemma gap_around (ks : list Z) x : exists d, 0 < d /\ forall k, In k ks -> IZR k = x \/ d <= Rabs (IZR k - x).
Proof.
  induction ks as [|k ks (d & ? & H)]; [exists 1; now split; [lra|]|].
  destruct (Req_dec (IZR k) x); [exists d|exists (Rmin d (Rabs (IZR k - x)))]; (split; [cases; lra|]);
    intros j [<-|?%H]; auto using Rmin_r. pose proof (Rmin_l d (Rabs (IZR k - x))). lra.
Qed.

Lemma one_sided_branch c x side : supported c = true -> defined_at c x -> side = 1 \/ side = -1 ->
  exists s, attains c 1 x s /\ one_sided (curve_value c) x side s.
Proof.
  intros S D Side. destruct (gap_around (0%Z :: kinks c) x) as (d & Pos & Gap).
  assert (exists b, In b (branches c) /\ on_branch b x /\ on_branch b (x + side * d)) as (b & I & On & Far).
  { destruct Side as [-> | ->]; [destruct (one_branch c x (x + 1 * d)) as (b & ?)|
      destruct (one_branch c (x + -1 * d) x) as (b & ?)]; try lra; try (exists b; tauto);
      intros k K; destruct (Gap k (or_intror K)); cases; lra. }
  exists (derivative 1 (branch_formula b) x). split; [now exists b|]. destruct (branch_agrees c b x S I On D) as [A E].
  intros eps Eps. apply (derivative_derives 0), (derivable_one_sided _ _ _ _ Side) in A; [|lia].
  destruct (A eps Eps) as (e & ? & Near). exists (Rmin d e). split; [cases; lra|]. intros h H'.
  assert (0 < h < d /\ 0 < h < e) as [Hd He%Near] by (clear - H'; cases; lra).
  destruct (branch_agrees c b (x + side * h) S I) as [_ <-]; [| |now rewrite <- E].
  - destruct Side as [-> | ->]; [apply (branch_convex b _ _ _ On Far)|apply (branch_convex b _ _ _ Far On)]; lra.
  - rewrite defined_iff in * by easy. specialize (Gap 0%Z (or_introl eq_refl)). clear - D Gap Hd Side.
    destruct D as [|[|[]]]; [auto|right; left|right; right; split; [easy|]]; destruct Side as [-> | ->]; cases; lra.
Qed.

Lemma defined_regular c x : supported c = true -> defined_at c x -> regular c x.
Proof.
  intros S D. destruct (one_sided_branch c x 1) as (? & _ & ?), (one_sided_branch c x (-1)) as (? & _ & ?); auto.
  repeat split; eauto.
Qed.

Lemma slope_attained c x s : supported c = true -> defined_at c x -> is_slope c x s -> attains c 1 x s.
Proof.
  intros S D H.
  assert (exists side, (side = 1 \/ side = -1) /\ one_sided (curve_value c) x side s) as (side & Side & O)
    by (destruct H; eauto).
  destruct (one_sided_branch c x side S D Side) as (s' & A & O'). now rewrite (one_sided_unique _ _ _ _ _ Side O O').
Qed.

(** * All slopes *)

Definition s_join (A B : span) : span :=
  match A, B with Between a b, Between c d => Between (Z.min a c) (Z.max b d) | _, _ => Anything end.

Lemma join_spans p A B x y z : (0 <= p)%Z -> spans p A x -> spans p B z -> between x z y -> spans p (s_join A B) y.
Proof.
  intros P%two_pos. destruct A as [a b|], B as [c d|]; simpl; auto. rewrite min_IZR, max_IZR.
  generalize (Rmin_l (IZR a) (IZR c)) (Rmin_r (IZR a) (IZR c)) (Rmax_l (IZR b) (IZR d)) (Rmax_r (IZR b) (IZR d)).
  intros ? ? ? ? ? ? [|]; nra.
Qed.

Definition from_to (p : Z) (a b : Q) : span := s_join (s_ratio p a) (s_ratio p b).

Definition gated_slopes (p : Z) (e : formula) : span :=
  let (left, right) := (root_on p e 2 (-1), root_on p e 2 1) in let at_turn X := of_order 1 (jet_on p e X) in
  if left then if right then s_join (s_join (at_turn left) (at_turn right)) (from_to p 0 1) else Anything else Anything.

Definition slope_span (p : Z) (c : curve) : span :=
  if gate c then gated_slopes p (formula_of c) else
  match c with
  | Tanh | Softplus | Softsign => from_to p 0 1
  | Sigmoid => from_to p 0 (1 # 4)
  | Elu a => s_join (from_to p 0 a) (from_to p 0 1)
  | OverSqrt v => s_inv p (s_sqrt p (s_ratio p v))
  | Hardswish => from_to p (-1 # 2) (3 # 2)
  | Erf => s_join (whole p 0) (erf_factor p)
  | Sin | Cos => from_to p (-1) 1
  | _ => Anything
  end.

Section Bounded.
  Variables (p : Z) (c : curve).
  Hypotheses (P : (0 <= p)%Z) (S : supported c = true).

  (** On each side of 0, the slope goes farthest out at the turn. *)
  Lemma beyond_turn g side y : gate c = Some g -> side = 1%Z \/ side = (-1)%Z -> 0 <= y ->
    let e := formula_of c in root_on p e 2 side <> Anything -> exists t, spans p (root_on p e 2 side) t /\
      IZR side * derivative 1 e (IZR side * y) <= IZR side * derivative 1 e t.
  Proof.
    intros G Side Y e Found. destruct (gated_formula c S g G) as [E B]. pose proof (gate_dips c g S G) as Dips.
    assert (Side' : IZR side = 1 \/ IZR side = -1) by (destruct Side as [-> | ->]; auto).
    destruct (root_signs p P e 2 side) as [|(l & h & L & H & In & Low & High)]; [unfold e; rewrite E;
      now apply Dips|easy|].
    assert (l <= h) by (specialize (Low h); specialize (High h); lra).
    assert (Rise : forall a b, a < b -> exists w, a < w < b /\ IZR side * derivative 1 e (IZR side * b) -
      IZR side * derivative 1 e (IZR side * a) = derivative 2 e (IZR side * w) * (b - a)).
    { intros a b Less.
      destruct (MVT_cor2 (fun w => IZR side * derivative 1 e (IZR side * w))
        (fun w => derivative 2 e (IZR side * w)) a b Less) as (w & ? & ?); [|eauto]. intros w _.
      assert (derives (derivative 1 e) (IZR side * w) (derivative 2 e (IZR side * w))).
      { apply derivative_derives; [lia|]. apply (branch_agrees c (Branch None None e)); try easy.
        - unfold e. rewrite B, E. now left.
        - now destruct c. }
      derive. destruct Side' as [-> | ->]; ring. }
    destruct (Rlt_le_dec y l) as [(w & ? & ?)%Rise|]; [|destruct (Rlt_le_dec h y) as [(w & ? & ?)%Rise|]].
    - exists (IZR side * l). split; [apply In; lra|]. specialize (Low w ltac:(lra)). nra.
    - exists (IZR side * h). split; [apply In; lra|]. specialize (High w ltac:(lra)). nra.
    - exists (IZR side * y). split; [apply In|]; lra.
  Qed.

  Lemma from_to_spans a b y : between (Q2R a) (Q2R b) y -> spans p (from_to p a b) y.
  Proof. apply join_spans; auto with spans. Qed.

  Lemma gated_slopes_span g x : gate c = Some g -> spans p (gated_slopes p (formula_of c)) (derivative 1 (formula_of c)
    x).
  Proof.
    intros G. pose proof (gated_slope g x (gate_dips c g S G)) as Shape.
    rewrite <- (proj1 (gated_formula c S g G)) in Shape.
    destruct (root_on p (formula_of c) 2 (-1)) eqn:Left; [destruct (root_on p (formula_of c) 2 1) eqn:Right|];
      unfold gated_slopes; rewrite Left, ?Right; [rewrite <- Left, <- Right|easy..].
    destruct (beyond_turn g (-1) (Rabs x) G) as (l & L%(derivative_spans p 1 (formula_of c) _ _ P) & Low);
      auto using Rabs_pos; [congruence|].
    destruct (beyond_turn g 1 (Rabs x) G) as (r & R%(derivative_spans p 1 (formula_of c) _ _ P) & High);
      auto using Rabs_pos; [congruence|].
    destruct (Rle_dec 0 x).
    - replace (1 * Rabs x) with x in High by (cases; lra).
      apply (join_spans p _ _ (derivative 1 (formula_of c) r) _ 0 P); [|apply from_to_spans; left; lra|right; lra].
      apply (join_spans p _ _ _ _ _ P L R). unfold between. lra.
    - replace (-1 * Rabs x) with x in Low by (cases; lra).
      apply (join_spans p _ _ (derivative 1 (formula_of c) l) _ 1 P); [|apply from_to_spans; left; lra|left; lra].
      apply (join_spans p _ _ _ _ _ P L R). unfold between. lra.
  Qed.

  Lemma slope_span_spans x s : attains c 1 x s -> spans p (slope_span p c) s.
  Proof.
    intros (b & I & [L R] & ->). unfold slope_span. destruct (gate c) as [g|] eqn:G.
    { destruct (gated_formula c S g G) as [E B]. rewrite B, <- E in I. destruct I as [<-|[]].
      now apply (gated_slopes_span g). }
    assert (Bell : forall y, 0 <= sigmoid y * (1 - sigmoid y) <= / 4).
    { intros y. generalize (sigmoid_range y) (Rle_0_sqr (2 * sigmoid y - 1)). unfold Rsqr. nra. }
    assert (Inv : forall y, 1 <= y -> 0 <= / y * / y <= 1).
    { intros y Y. assert (/ y * y = 1) by (field; lra). assert (0 < / y <= 1) by nra. nra. }
    destruct c as [| | |a|v| | | | | | | | | | | | |]; try easy; each_branch I; simpl in L, R;
      try (apply from_to_spans; left); jets.
    - specialize (Bell (2 * x)). lra.
    - specialize (Bell x). lra.
    - pose proof (sigmoid_range x). lra.
    - apply (join_spans p _ _ (Q2R a) _ 0 P); [apply from_to_spans; unfold between; lra..|]. pose proof (exp_small x R).
      destruct (Rle_dec 0 (Q2R a)); [right|left]; nra.
    - apply (join_spans p _ _ 0 _ 1 P); try apply from_to_spans; unfold between; lra.
    - enclose. lra.
    - specialize (Inv (1 + -1 * x)). lra.
    - specialize (Inv (1 + x)). lra.
    - lra.
    - lra.
    - lra.
    - apply (join_spans p _ _ 0 _ (2 / sqrt PI) P); [auto with spans..|left].
      generalize (erf_slope_pos 0) (exp_small (- (x * x)) ltac:(nra)). rewrite exp_0. nra.
    - pose proof (COS_bound x). lra.
    - pose proof (SIN_bound x). lra.
  Qed.

  Lemma bounded_defined x : slope_span p c <> Anything -> defined_at c x.
  Proof. intros H. apply defined_iff; [easy|left]. now destruct c. Qed.
End Bounded.

Definition never_negative (c : curve) : bool :=
  match c with
  | Sigmoid | Softplus | Exp | Square => true
  | Power p => negb (Zpos (Qden p) =? 1)%Z || (Qnum p mod 2 =? 0)%Z
  | _ => false
  end.

Lemma never_negative_true c x : never_negative c = true -> defined_at c x -> 0 <= curve_value c x.
Proof.
  pose proof (exp_pos x).
  destruct c as [| | | | | | | | | | | | | | | | |[n [d|d|]]]; try easy; cbn [curve_value];
    intros E D; try (left; apply exp_pos).
  - left. apply sigmoid_range.
  - rewrite <- ln_1. left. apply ln_increasing; lra.
  - nra.
  - simpl in E. apply Z.eqb_eq, Z.mod_divide in E as [m ->]; [|easy]. rewrite Z.mul_comm.
    destruct m as [|m|m]; simpl; rewrite ?Pos2Nat.inj_xO, <- ?pow_inv, ?pow_sqr; [lra|apply pow_le; nra..].
Qed.
