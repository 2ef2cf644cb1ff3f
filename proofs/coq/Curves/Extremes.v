(** Where a curve's value (order 0) and its slope (order 1) are extreme.

    On an interval, that is at an end, at a kink, or where the next derivative is 0. A mark encloses one of the last
    two kinds of point, and the function there. A periodic curve's marks count in periods, and repeat. *)

From Lip Require Export Curves.Dips.

Definition periodic (c : curve) : bool := match c with Sin | Cos => true | _ => false end.

Definition root_on (p : Z) (e : formula) (k : nat) (side : Z) : span :=
  s_times side (crossing p (fun n => of_order k (jet_on p e (s_times side (Between n n))))).

(** The roots of the derivative of order k + 1 of [formula_of c]. *)
Definition critical (p : Z) (c : curve) (k : nat) : list span :=
  let root := root_on p (formula_of c) in
  if gate c then match k with O => [root 1%nat (-1)%Z] | _ => [root 2%nat (-1)%Z; root 2%nat 1%Z] end else
  match c, k with
  | (Tanh | Sigmoid | Erf), S _ | Square, O => [whole p 0]
  | Hardswish, O => [s_ratio p (-3 # 2)]
  | Power _, _ => if singular c then [] else [whole p 0]
  | _, _ => []
  end.

Definition mark_at (p : Z) (k : nat) (e : formula) (X : span) : span * span := (X, of_order k (jet_on p e X)).

Definition end_marks (p : Z) (k : nat) (b : branch) : list (span * span) :=
  flat_map (fun o => match o with Some n => [mark_at p k (branch_formula b) (whole p n)] | None => [] end)
    [starts b; stops b].

(** The function is cos (z - quarters PI / 2). *)
Definition wave_marks (p quarters : Z) : list (span * span) :=
  [(s_over (whole p quarters) 4, whole p 1); (s_over (whole p (quarters + 2)) 4, whole p (-1))].

Definition quarters (c : curve) (k : nat) : Z := (match c with Sin => 1 | _ => 0 end - Z.of_nat k)%Z.

Definition marks (p : Z) (c : curve) (k : nat) : list (span * span) :=
  if periodic c then wave_marks p (quarters c k)
  else flat_map (end_marks p k) (branches c) ++ map (mark_at p k (formula_of c)) (critical p c k).

(** x is the place y, or one of its repetitions. *)
Definition repeats (c : curve) (y x : R) : Prop := if periodic c then exists n, x * / (2 * PI) = y + IZR n else x = y.

Definition marked (p : Z) (c : curve) (k : nat) (x v : R) : Prop :=
  exists m y, In m (marks p c k) /\ repeats c y x /\ spans p (fst m) y /\ spans p (snd m) v.

Definition flat (c : curve) (k : nat) (b : branch) : Prop :=
  forall x, defined_at c x -> derivative k (branch_formula b) x = 0.

(** * Powers *)

Definition power_like (e : formula) (q x : R) : Prop :=
  derivative 0 e x <> 0 /\ derivative 1 e x = q * derivative 0 e x / x /\
  derivative 2 e x = q * (q - 1) * derivative 0 e x / (x * x).

Lemma power_is_like p x : x <> 0 -> defined_at (Power p) x -> power_like (power_formula p) (Q2R p) x.
Proof.
  intros X. unfold power_formula. destruct (Z.eqb_spec (Zpos (Qden p)) 1) as [[= E]|N].
  - assert (G : forall a q n, power_like a q x -> power_like (f_power a n) (INR n * q) x).
    { intros a q n (A0 & A1 & A2).
      induction n as [|n (B0 & B1 & B2)]; unfold power_like; rewrite ?S_INR;
        cbn [f_power INR]; jets; [lra|]. rewrite A1, A2, B1, B2. split; [nra|]. split; now field. }
    intros _. destruct p as [n d]. simpl in E. subst d. cbn [Qnum]. change (n # 1) with (inject_Z n).
    replace (Q2R _) with (INR (Z.to_nat (Z.abs n)) * IZR (if (0 <=? n)%Z then 1 else -1)).
    + apply G. pose proof (Rinv_neq_0_compat x X).
      destruct (_ <=? _)%Z; unfold power_like; jets; repeat split; easy || now field.
    + rewrite Q2R_inject, INR_IZR_INZ, <- mult_IZR. f_equal. destruct (Z.leb_spec 0 n); lia.
  - intros D. assert (P : 0 < x) by now destruct p as [n []]. pose proof (sqrt_lt_R0 x P) as S.
    pose proof (Rinv_0_lt_compat _ S). pose proof (exp_pos (Q2R p * ln x)).
    pose proof (sqrt_sqrt x (Rlt_le _ _ P)) as E.
    destruct (qeq_spec p (1 # 2)) as [->|]; [|destruct (qeq_spec p (-1 # 2)) as [->|]]; unfold power_like; jets;
      (split; [lra|]); set (r := sqrt x) in *; [rewrite <- E..|]; split; field; lra.
Qed.

Lemma power_critical p k x : (k < 2)%nat -> x <> 0 -> defined_at (Power p) x -> derivative (S k) (power_formula p) x =
  0 ->
  forall y, defined_at (Power p) y -> derivative (S k) (power_formula p) y = 0.
Proof.
  intros K X (N & E1 & E2)%(power_is_like p x X) Z y D.
  assert (Q : Q2R p = 0 \/ k = 1%nat /\ Q2R p = 1).
  { pose proof (Rinv_neq_0_compat x X). unfold Rdiv in *. rewrite Rinv_mult in E2.
    destruct k as [|[|]]; [rewrite E1 in Z|rewrite E2 in Z|lia];
      rewrite <- ?Rmult_assoc in Z; repeat (apply Rmult_integral in Z as [Z|Z]; [|contradiction]); [now left|].
    apply Rmult_integral in Z as [|]; [now left|right; split; [easy|lra]]. }
  clear N E1 E2 Z. destruct (Req_dec y 0) as [->|Y].
  - destruct p as [n [d|d|]]; simpl in D; try lra. change (n # 1) with (inject_Z n) in Q. rewrite Q2R_inject in Q.
    destruct Q as [->%eq_IZR|[-> ->%eq_IZR]]; [now destruct k as [|[|]]|]. unfold derivative. simpl. lra.
  - destruct (power_is_like p y Y D) as (_ & E1 & E2).
    destruct Q as [Q|[-> Q]]; rewrite Q in *; [destruct k as [|[|]]|]; lra || lia.
Qed.

Section Marks.
  Variables (p : Z) (c : curve).
  Hypotheses (P : (0 <= p)%Z) (Supported : supported c = true).

  Lemma root_signs e k side : crosses_once (fun y => derivative k e (IZR side * y)) -> root_on p e k side = Anything \/
    exists l h, 0 < l /\ 0 < h /\ (forall y, l <= y <= h -> spans p (root_on p e k side) (IZR side * y)) /\
      (forall y, 0 < y <= l -> 0 < derivative k e (IZR side * y)) /\
        (forall y, h <= y -> derivative k e (IZR side * y) < 0).
  Proof.
    intros C. unfold root_on. set (F n := of_order k _).
    destruct (crossing_signs p F _ P C) as [->|(l & h & -> & ? & ? & ?)]; [|now left|right].
    { intros n. now apply derivative_spans, times_spans, point_spans. }
    exists (IZR l / two p), (IZR h / two p). do 3 (split; [try easy|]); [|easy]. intros y Y. apply times_spans.
    apply (reach_spans p P _ _ _ _ _ (point_spans p P l) (point_spans p P h) Y).
  Qed.

  Lemma root_found e k side x : crosses_once (fun y => derivative k e (IZR side * y)) -> side = 1%Z \/ side = (-1)%Z ->
    0 < IZR side * x -> derivative k e x = 0 -> spans p (root_on p e k side) x.
  Proof.
    intros [->|(l & h & _ & _ & In & Low & High)]%root_signs S X Z; [easy|]. set (y := IZR side * x) in *.
    replace x with (IZR side * y) in Z |- * by (unfold y; destruct S as [-> | ->]; ring). apply In.
    specialize (Low y). specialize (High y). lra.
  Qed.

  Lemma gated_formula g : gate c = Some g ->
    formula_of c = FMul FVar g /\ branches c = [Branch None None (FMul FVar g)].
  Proof. destruct c; try easy; now intros [= <-]. Qed.

  Lemma gated_slope g x : dips g -> (0 <= x -> 0 < derivative 1 (FMul FVar g) x) /\
    (x <= 0 -> derivative 1 (FMul FVar g) x <= 1).
  Proof. intros D. pose proof (gate_shape g D x). jets. nra. Qed.

  Lemma critical_complete k b x : (k < 2)%nat -> periodic c = false -> In b (branches c) -> on_branch b x ->
    defined_at c x -> derivative (S k) (branch_formula b) x = 0 ->
    flat c (S k) b \/ branch_formula b = formula_of c /\ Exists (fun X => spans p X x) (critical p c k).
  Proof.
    intros K Plain I [L R] D Z. assert (Zero : x = 0 -> spans p (whole p 0) x) by (intros ->; now apply whole_spans).
    unfold critical. destruct (gate c) as [g|] eqn:G.
    { destruct (gated_formula g G) as [-> E]. rewrite E in I. destruct I as [<-|[]]. right. split; [easy|].
      apply (gate_dips c g Supported) in G. cbn [branch_formula] in Z. destruct k as [|[|]]; [| |lia].
      - left. apply root_found; auto; [apply G|]. pose proof (gated_slope g x G). lra.
      - destruct (Rtotal_order x 0) as [|[->|]]; [left|pose proof (gate_shape g G 0); jets; lra|right; left];
          apply root_found; auto; try lra; apply G; auto. }
    pose proof (sigmoid_range x). pose proof (sigmoid_range (2 * x)). pose proof (exp_pos x).
    assert (Half : forall y, let s := sigmoid y in s * (1 - s) * (1 - 2 * s) = 0 -> y = 0).
    { intros y s. generalize (sigmoid_range y) (sigmoid_increases y 0) (sigmoid_increases 0 y).
      rewrite sigmoid_zero. fold s. intros ? ? ? [[]%Rmult_integral|]%Rmult_integral; lra. }
    assert (Inv : forall y, 0 < y -> 0 < / y /\ 0 < / y * / y /\ 0 < / y * / y * / y)
      by (intros y ?%Rinv_0_lt_compat; repeat split; now repeat apply Rmult_lt_0_compat).
    destruct c as [| | |a|v| | | | | | | | | | | | |q]; try easy; each_branch I; simpl in L, R.
    16: { destruct (Req_dec x 0) as [E|E]; [right|left; exact (power_critical q k x K E D Z)]. split; [easy|].
          apply (defined_iff _ _ Supported) in D as [->|]; [auto|lra]. }
    all: destruct k as [|[|]]; [| |lia]; try (left; intros y _; jets; lra); revert Z; jets; intros Z;
      try (right; split; [easy|left]); try apply Zero; try lra; try (exfalso; nra); simpl in D.
    - specialize (Half (2 * x)). simpl in Half. lra.
    - apply Half. lra.
    - left. intros y _. jets. replace (Q2R a) with 0 by nra. lra.
    - left. intros y _. jets. replace (Q2R a) with 0 by nra. lra.
    - pose proof (Inv (1 + -1 * x)). lra.
    - pose proof (Inv (1 + -1 * x)). lra.
    - pose proof (Inv (1 + x)). lra.
    - pose proof (Inv (1 + x)). lra.
    - enclose. jets. lra.
    - pose proof (erf_slope_pos (- (x * x))). lra.
    - pose proof (erf_slope_pos (- (x * x))). nra.
    - pose proof (Inv x). lra.
    - pose proof (Inv x). lra.
  Qed.

  Lemma wave_marked k x : (k < 2)%nat -> periodic c = true -> derivative (S k) (formula_of c) x = 0 ->
    marked p c k x (derivative k (formula_of c) x).
  Proof.
    intros K W. set (y := x - IZR (quarters c k) * (PI / 2)).
    assert (derivative k (formula_of c) x = cos y /\ derivative (S k) (formula_of c) x = - sin y) as [-> ->].
    { unfold y. rewrite cos_minus, sin_minus.
      destruct c; try easy; (destruct k as [|[|]]; [| |lia]); jets;
        set (n := quarters _ _); compute in n; subst n; try replace (-1 * (PI / 2)) with (- (PI / 2)) by lra;
        rewrite ?Rmult_0_l, ?Rmult_1_l, ?cos_neg, ?sin_neg, ?cos_0, ?sin_0, ?cos_PI2, ?sin_PI2; lra. }
    intros Z. destruct (sin_eq_0_0 y ltac:(lra)) as [n E]. unfold marked, marks, repeats. rewrite W.
    assert (C : forall m, cos (2 * (IZR m * PI)) = 1) by (intros m; rewrite cos_2a_sin, sin_eq_0_1 by eauto; ring).
    assert (X : x * / (2 * PI) = IZR (quarters c k) / 4 + IZR n / 2)
      by (replace x with (y + IZR (quarters c k) * (PI / 2)) by (unfold y; ring); rewrite E; field; apply PI_neq0).
    rewrite E, X. destruct (Z.Even_or_Odd n) as [[m ->]|[m ->]]; do 2 eexists.
    - split; [now left|].
      split; [|split; cbn [fst snd]; [apply over_spans|rewrite mult_IZR, Rmult_assoc, C];
        now apply whole_spans]. exists m. rewrite mult_IZR. lra.
    - split; [right; now left|].
      split; [|split; cbn [fst snd]; [apply over_spans|rewrite plus_IZR, mult_IZR,
        Rmult_plus_distr_r, Rmult_1_l, neg_cos, Rmult_assoc, C]; now apply whole_spans].
      exists m. rewrite !plus_IZR, mult_IZR. lra.
  Qed.

  Lemma critical_marked k b x : (k < 2)%nat -> In b (branches c) -> on_branch b x -> defined_at c x ->
    derivative (S k) (branch_formula b) x = 0 -> flat c (S k) b \/ marked p c k x (derivative k (branch_formula b) x).
  Proof.
    intros K I On D Z. destruct (periodic c) eqn:W.
    { right. replace (branch_formula b) with (formula_of c) in * by (destruct c; try easy; now each_branch I).
      now apply wave_marked. }
    destruct (critical_complete k b x K W I On D Z) as [|[-> (X & ? & ?)%Exists_exists]]; [now left|right].
    exists (mark_at p k (formula_of c) X), x. unfold marks, repeats. rewrite W, in_app_iff.
    repeat split; auto using in_map. now apply derivative_spans.
  Qed.

  Lemma end_marked k b x : In b (branches c) -> end_of b x -> marked p c k x (derivative k (branch_formula b) x).
  Proof.
    intros I E. assert (W : periodic c = false) by (destruct (end_is_kink c b x I E) as (? & ? & _); now destruct c).
    destruct E as (n & -> & E). exists (mark_at p k (branch_formula b) (whole p n)), (IZR n). unfold marks, repeats.
    rewrite W, in_app_iff, in_flat_map. split; [left; exists b; split; [easy|]|].
    - apply in_flat_map. exists (Some n). simpl. tauto.
    - split; [easy|]. split; [|apply derivative_spans; [easy|]]; now apply whole_spans.
  Qed.

  (** A bound that holds at both ends and at the marks between them holds throughout. *)
  Theorem extremes k side bound l u x vl vu v : (k < 2)%nat -> l <= x <= u -> (forall y, l <= y <= u ->
    defined_at c y) ->
    attains c k l vl -> attains c k u vu -> side * vl <= bound -> side * vu <= bound ->
    (forall y w, l <= y <= u -> marked p c k y w -> side * w <= bound) -> attains c k x v -> side * v <= bound.
  Proof.
    intros K X D (bl & Il & Ol & ->) (bu & Iu & Ou & ->) Bl Bu Marks (b & I & On & ->).
    set (f y := side * derivative k (branch_formula b) y). change (f x <= bound).
    assert (Ends : forall y, l <= y <= u -> on_branch b y -> y = l \/ y = u \/ end_of b y -> f y <= bound).
    { intros y Y O E. assert (End : end_of b y -> f y <= bound) by (intros; now apply (Marks y), end_marked).
      destruct E as [->|[->|]]; [destruct (branches_apart c b bl l) as [<-|]|destruct (branches_apart c b bu u)
        as [<-|]|];
        auto. }
    assert (exists l', l <= l' <= x /\ on_branch b l' /\ (l' = l \/ end_of b l')) as (l' & L & Ol' & El).
    { unfold on_branch, end_of in *.
      destruct (starts b) as [n|]; [destruct (Rle_dec l (IZR n)); [exists (IZR n)|]|];
        try exists l; destruct (stops b); intuition (lra || eauto). }
    assert (exists u', x <= u' <= u /\ on_branch b u' /\ (u' = u \/ end_of b u')) as (u' & U & Ou' & Eu).
    { unfold on_branch, end_of in *.
      destruct (stops b) as [n|]; [destruct (Rle_dec (IZR n) u); [exists (IZR n)|]|];
        try exists u; destruct (starts b); intuition (lra || eauto). }
    assert (F : forall y, l' <= y <= u' -> derives f y (side * derivative (S k) (branch_formula b) y)).
    { intros y Y. apply derivable_pt_lim_scal, derivative_derives; [lia|].
      apply (branch_agrees c); [easy..|eauto using branch_convex|apply D; lra]. }
    assert (Left : f l' <= bound) by (apply Ends; [lra|easy|tauto]).
    destruct (largest_at f _ l' u' x ltac:(lra) F) as (y & Y & Top & [->|[->|[Z|Z]%Rmult_integral]]); [lra|..].
    - eapply Rle_trans, Ends; [apply Top|lra|easy|tauto].
    - unfold f in *. rewrite Z in *. lra.
    - destruct (critical_marked k b y) as [Flat|M]; eauto using branch_convex; [apply D; lra| |].
      + destruct (mean_slope f _ l' x (fun z Z => F z ltac:(destruct Z; lra))) as (z & B & E).
        rewrite Flat in E by (apply D; destruct B; lra). lra.
      + apply Marks in M; [|lra]. unfold f in *. lra.
  Qed.
End Marks.
