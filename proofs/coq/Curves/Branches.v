(** Each curve as formulas on closed intervals, its branches, which meet at its kinks. *)

From Lip Require Export Curves.Formulas.

Definition f_plus (q : Q) : formula -> formula := FAdd (FConst q).
Definition f_tanh (a : formula) : formula := f_plus (-1) (FTimes 2 (FApply FSigmoid (FTimes 2 a))).
Definition f_rsqrt (a : formula) : formula := FApply FInv (FApply FSqrt a).
Fixpoint f_power (a : formula) (n : nat) : formula := match n with O => FConst 1 | S k => FMul a (f_power a k) end.

Definition erf_gate (c : formula) : formula := FTimes (1 # 2) (f_plus 1 (FApply FErf (FMul c FVar))).
Definition sigmoid_gate (a b : formula) : formula := FApply FSigmoid (FMul FVar (FAdd a (FMul b (FMul FVar FVar)))).
Definition gelu_rate (c : option Q) : formula := match c with Some c => FConst c | None => f_rsqrt (FConst 2) end.
Definition tanh_rate : formula := FTimes 2 (FApply FSqrt (FTimes 2 (FApply FInv FPi))).

(** Some curves are z times a gate that rises from 0 to 1. *)
Definition gate (c : curve) : option formula :=
  match c with
  | Gelu c => Some (erf_gate (gelu_rate c))
  | Silu a b => Some (sigmoid_gate (FConst a) (FConst b))
  | GeluTanh => Some (sigmoid_gate tanh_rate (FTimes (44715 # 1000000) tanh_rate))
  | Mish => Some (f_tanh (FApply FSoftplus FVar))
  | _ => None
  end.

Definition power_formula (p : Q) : formula :=
  if (Zpos (Qden p) =? 1)%Z then f_power (if (0 <=? Qnum p)%Z then FVar else
    FApply FInv FVar) (Z.to_nat (Z.abs (Qnum p)))
  else if Qeq_bool p (1 # 2) then FApply FSqrt FVar
  else if Qeq_bool p (-1 # 2) then f_rsqrt FVar else FApply FExp (FTimes p (FApply FLn FVar)).

(** Of the curve's only branch, or of its bent one. *)
Definition formula_of (c : curve) : formula :=
  match c with
  | Tanh => f_tanh FVar
  | Sigmoid => FApply FSigmoid FVar
  | Softplus => FApply FSoftplus FVar
  | Elu a => FTimes a (f_plus (-1) (FApply FExp FVar))
  | OverSqrt v => FMul FVar (f_rsqrt (FConst v))
  | Softsign => f_plus 1 (FTimes (-1) (FApply FInv (f_plus 1 FVar)))
  | Hardswish => FTimes (1 # 6) (FMul FVar (f_plus 3 FVar))
  | Erf => FApply FErf FVar
  | Sin => FApply FSin FVar
  | Cos => FApply FCos FVar
  | Exp => FApply FExp FVar
  | Log => FApply FLn FVar
  | Square => FMul FVar FVar
  | Power p => power_formula p
  | _ => match gate c with Some g => FMul FVar g | None => FVar end
  end.

Record branch := Branch { starts : option Z; stops : option Z; branch_formula : formula }.

Definition branches (c : curve) : list branch :=
  let e := formula_of c in
  match c with
  | Elu _ => [Branch None (Some 0) e; Branch (Some 0) None FVar]
  | Softsign => [Branch None (Some 0) (f_plus (-1) (FApply FInv (f_plus 1 (FTimes (-1) FVar))));
    Branch (Some 0) None e]
  | Hardswish => [Branch None (Some (-3)) (FConst 0); Branch (Some (-3)) (Some 3) e; Branch (Some 3) None FVar]
  | _ => [Branch None None e]
  end%Z.

Definition kinks (c : curve) : list Z := match c with Elu _ | Softsign => [0] | Hardswish => [-3; 3] | _ => [] end%Z.

Definition on_branch (b : branch) (x : R) : Prop :=
  match starts b with Some k => IZR k <= x | None => True end /\
  match stops b with Some k => x <= IZR k | None => True end.

Definition supported (c : curve) : bool :=
  match c with
  | OverSqrt v | Gelu (Some v) => negb (Qle_bool v 0)
  | Silu a b => negb (Qle_bool a 0) && Qle_bool 0 b
  | Power p => Qle_bool (-1000) p && Qle_bool p 1000
  | _ => true
  end.

(** Whether it is singular at 0, and whether it also takes no negative argument. *)
Definition singular (c : curve) : bool :=
  match c with Log => true | Power p => negb (Zpos (Qden p) =? 1)%Z || (Qnum p <? 0)%Z | _ => false end.

Definition one_signed (c : curve) : bool :=
  match c with Log => true | Power p => negb (Zpos (Qden p) =? 1)%Z | _ => false end.

Definition allowed (c : curve) (l u : Z) : bool := negb (singular c) || (0 <? l)%Z || negb (one_signed c) && (u <? 0)%Z.

Lemma positive_ratio q : negb (Qle_bool q 0) = true -> 0 < Q2R q.
Proof. destruct (qle_spec q 0); [easy|]. rewrite Q2R_zero in *. lra. Qed.

Lemma defined_iff c x : supported c = true ->
  defined_at c x <-> singular c = false \/ 0 < x \/ one_signed c = false /\ x < 0.
Proof.
  intros S. destruct c as [| | | |v| | | | | | | | | | | | |[n [d|d|]]]; simpl; try (intuition easy).
  - apply positive_ratio in S. tauto.
  - destruct (Z.ltb_spec n 0), (Rtotal_order x 0); intuition (easy || lia || lra).
Qed.

Lemma allowed_defined c l u x scale : supported c = true -> allowed c l u = true -> 0 < scale ->
  IZR l <= x * scale <= IZR u -> defined_at c x.
Proof.
  intros S A ? ?. apply defined_iff; [easy|]. unfold allowed in A.
  rewrite !orb_true_iff, andb_true_iff, !negb_true_iff, !Z.ltb_lt in A.
  destruct A as [[|?%IZR_lt]|[? ?%IZR_lt]]; [auto|right; left; nra|right; right; split; [easy|nra]].
Qed.

(** Write out the jet of a concrete formula. *)
Ltac jets :=
  unfold derivative in *;
  cbn [of_order jet_at jet_sum jet_product jet_chain primitive_jet d0 d1 d2 d3 analytic takes formula_of gate
       branch_formula jet_map f_plus f_tanh f_rsqrt erf_gate sigmoid_gate gelu_rate tanh_rate] in *;
  repeat match goal with
         | |- context [Q2R (?n # ?d)] => is_ground n; is_ground d; change (Q2R (n # d)) with (IZR n * / IZR (Zpos d))
         end;
  rewrite ?Rinv_1, ?Rmult_1_r.

Lemma f_power_value a n x : d0 (jet_at (f_power a n) x) = d0 (jet_at a x) ^ n.
Proof. induction n; simpl; [apply Q2R_one|now rewrite IHn]. Qed.

Lemma f_power_analytic a n x : analytic a x -> analytic (f_power a n) x.
Proof. now induction n; simpl; auto. Qed.

Lemma power_agrees p x : defined_at (Power p) x ->
  analytic (power_formula p) x /\ d0 (jet_at (power_formula p) x) = curve_value (Power p) x.
Proof.
  unfold power_formula. destruct (Z.eqb_spec (Zpos (Qden p)) 1) as [[= E]|N].
  - destruct p as [n d]. simpl in E. subst d. cbn [Qnum defined_at curve_value]. intros D. rewrite f_power_value. split.
    + apply f_power_analytic. destruct (Z.leb_spec 0 n); simpl; intuition lia.
    + destruct n; simpl; auto using pow_inv.
  - intros D. assert (0 < x /\ curve_value (Power p) x = Rpower x (Q2R p)) as [X ->] by now destruct p as [n []].
    pose proof (sqrt_lt_R0 x X).
    destruct (qeq_spec p (1 # 2)) as [->|]; [|destruct (qeq_spec p (-1 # 2)) as [->|]];
      jets; (split; [intuition lra|]); [..|easy]; rewrite <- Rpower_sqrt, <- ?Rpower_Ropp by easy; f_equal; lra.
Qed.

Lemma two_over_pi : 0 < 2 * / PI.
Proof. apply Rdiv_lt_0_compat, PI_RGT_0. lra. Qed.

Lemma branch_agrees c b x : supported c = true -> In b (branches c) -> on_branch b x -> defined_at c x ->
  analytic (branch_formula b) x /\ derivative 0 (branch_formula b) x = curve_value c x.
Proof.
  intros S I [L R] D. pose proof two_over_pi. pose proof PI_neq0. pose proof Rlt_sqrt2_0.
  destruct c as [| | | |v|[c|]| | | | | | | | | | | |p]; cbn [branches In] in I; intuition; subst b; simpl in L, R;
    try (now apply power_agrees); simpl in D; try pose proof (sqrt_lt_R0 _ D); cbn [curve_value]; jets;
    rewrite ?tanh_sigmoid; try (intuition lra); try (cases; nra).
  - destruct (Rle_dec 0 x); [replace x with 0 by lra; rewrite exp_0|]; lra.
  - do 2 f_equal. ring.
  - unfold Rdiv. set (r := sqrt (2 * _)).
    replace (2 * (r * _)) with (x * (2 * r + 44715 * / 1000000 * (2 * r) * (x * x))) by ring. lra.
  - rewrite Rabs_left1 by easy. field. lra.
  - rewrite Rabs_pos_eq by easy. field. lra.
Qed.

Ltac each_branch I := cbn [branches In] in I; repeat destruct I as [<-|I]; try contradiction.

Definition no_kink_in (c : curve) (a b : R) : Prop := forall k, In k (kinks c) -> IZR k <= a \/ b <= IZR k.

Lemma one_branch c x y : x <= y -> no_kink_in c x y -> exists b, In b (branches c) /\ on_branch b x /\ on_branch b y.
Proof.
  intros L%Rle_ge%Rge_le N. apply Exists_exists. unfold no_kink_in in N. rewrite <- Forall_forall in N.
  destruct c; cbn [branches kinks] in *; rewrite ?Forall_cons_iff in N; rewrite !Exists_cons; unfold on_branch;
    cbn [starts stops]; try tauto; [..|destruct N as ([|] & [|] & _)]; intuition lra.
Qed.

Definition end_of (b : branch) (x : R) : Prop := exists k, x = IZR k /\ (starts b = Some k \/ stops b = Some k).

Lemma branches_apart c b b' x : In b (branches c) -> In b' (branches c) -> on_branch b x -> on_branch b' x ->
  b = b' \/ end_of b x.
Proof.
  intros I I' [] [].
  destruct c; each_branch I; each_branch I'; auto; right; simpl in *;
    solve [exists 0%Z; split; [lra|auto]|exists 3%Z; split; [lra|auto]|exists (-3)%Z; split; [lra|auto]].
Qed.

Lemma end_is_kink c b x : In b (branches c) -> end_of b x -> exists k, In k (kinks c) /\ x = IZR k.
Proof. intros I (k & -> & E). exists k. destruct c; each_branch I; destruct E as [[= <-]|[= <-]]; simpl; auto. Qed.

Lemma branch_convex b x y z : on_branch b x -> on_branch b z -> x <= y <= z -> on_branch b y.
Proof. unfold on_branch. destruct (starts b), (stops b); intuition lra. Qed.

(** v is the k-th derivative of a branch at x. For k = 1, that is a one-sided derivative of the curve. *)
Definition attains (c : curve) (k : nat) (x v : R) : Prop :=
  exists b, In b (branches c) /\ on_branch b x /\ v = derivative k (branch_formula b) x.

Lemma attains_some c k x : exists v, attains c k x v.
Proof.
  destruct (one_branch c x x) as (b & ? & ? & _); [lra|intros ? _; lra|]. eexists. exists b. auto.
Qed.

Lemma attains_value c x v : supported c = true -> defined_at c x -> attains c 0 x v <-> v = curve_value c x.
Proof.
  intros S D.
  assert (G : forall v, attains c 0 x v -> v = curve_value c x) by (intros ? (b & ? & ? & ->); now apply branch_agrees).
  split; [apply G|]. intros ->. destruct (attains_some c 0 x) as [w H]. now rewrite <- (G w H).
Qed.

(** If the slopes on an interval are at least m (side = 1) or at most m (side = -1), then so is that of the chord. *)
Lemma chord_slope c side m x y : supported c = true -> x <= y ->
  (forall z, x <= z <= y -> defined_at c z /\ forall s, attains c 1 z s -> side * m <= side * s) ->
  side * (m * (y - x)) <= side * (curve_value c y - curve_value c x).
Proof.
  intros S. assert (N : forall k, In k (kinks c) -> In k (kinks c) \/ IZR k <= x \/ y <= IZR k) by auto.
  revert x y N. generalize (kinks c) at 2. intros ks. induction ks as [|k ks IH]; intros x y N L H.
  - destruct (one_branch c x y L) as (b & I & X & Y); [now intros k [[]|]%N|].
    assert (G : forall z, x <= z <= y -> analytic (branch_formula b) z /\ _ = curve_value c z)
      by (intros z Z; apply branch_agrees; eauto using branch_convex; now apply H).
    destruct (mean_slope (derivative 0 (branch_formula b)) (derivative 1 (branch_formula b)) x y) as (z & Z & E).
    { intros z Z. apply derivative_derives, G; [lia|destruct Z; lra]. }
    rewrite <- (proj2 (G x ltac:(lra))), <- (proj2 (G y ltac:(lra))), E. assert (Z' : x <= z <= y) by (destruct Z; lra).
    rewrite <- !Rmult_assoc. apply Rmult_le_compat_r; [lra|]. apply (H z Z'). exists b. eauto using branch_convex.
  - assert (Part : forall u v, x <= u <= v -> v <= y -> IZR k <= u \/ v <= IZR k ->
      side * (m * (v - u)) <= side * (curve_value c v - curve_value c u)).
    { intros u v ? ? ?. apply IH; [|lra|intros; apply H; lra]. intros j [[<-|]|]%N; auto. right. lra. }
    generalize (Part x y) (Part x (IZR k)) (Part (IZR k) y). lra.
Qed.
