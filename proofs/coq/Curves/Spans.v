(** Interval arithmetic in fixed point, rounded outward. At the precision p, an integer n stands for n / 2^p. *)

From Lip Require Export Curves.Calculus.

Inductive span := Between (lo hi : Z) | Anything.

Definition spans (p : Z) (A : span) (x : R) : Prop :=
  match A with Between lo hi => IZR lo <= x * two p <= IZR hi | Anything => True end.

Definition div_up (a b : Z) : Z := (- (- a / b))%Z.

Lemma div_down_le a b : (0 < b)%Z -> IZR (a / b) * IZR b <= IZR a.
Proof. intros. rewrite <- mult_IZR. apply IZR_le. rewrite Z.mul_comm. now apply Z.mul_div_le. Qed.

Lemma div_up_ge a b : (0 < b)%Z -> IZR a <= IZR (div_up a b) * IZR b.
Proof. intros H%(div_down_le (- a)). unfold div_up. rewrite !opp_IZR in *. lra. Qed.

Lemma two_zero : two 0 = 1.
Proof. easy. Qed.

Section Operations.
  Local Open Scope Z_scope.
  Variable p : Z.

  Definition whole (n : Z) : span := let m := Z.shiftl n p in Between m m.
  Definition within_one (n : Z) : span := Between (Z.shiftl (- n) p) (Z.shiftl n p).

  Definition s_add (A B : span) : span :=
    match A, B with Between a b, Between c d => Between (a + c) (b + d) | _, _ => Anything end.

  Definition s_opp (A : span) : span := match A with Between a b => Between (- b) (- a) | _ => Anything end.
  Definition s_sub (A B : span) : span := s_add A (s_opp B).

  Definition s_times (n : Z) (A : span) : span :=
    match A with
    | Between a b => if 0 <=? n then Between (n * a) (n * b) else Between (n * b) (n * a)
    | _ => Anything
    end.

  Definition s_over (A : span) (n : Z) : span :=
    match A with Between a b => if 0 <? n then Between (a / n) (div_up b n) else Anything | _ => Anything end.

  Definition s_scale (q : Q) (A : span) : span :=
    let B := s_times (Qnum q) A in if Zpos (Qden q) =? 1 then B else s_over B (Zpos (Qden q)).

  Definition s_ratio (q : Q) : span := s_over (whole (Qnum q)) (Zpos (Qden q)).

  Definition s_mul (A B : span) : span :=
    match A, B with
    | Between a b, Between c d =>
        if (0 <=? a) && (0 <=? c) then Between (down (a * c) p) (up (b * d) p) else
        let '(ac, ad, bc, bd) := (a * c, a * d, b * c, b * d) in
        Between (down (Z.min (Z.min ac ad) (Z.min bc bd)) p) (up (Z.max (Z.max ac ad) (Z.max bc bd)) p)
    | _, _ => Anything
    end.

  Definition inv_positive (A : span) : span :=
    match A with
    | Between a b => if 0 <? a then let n := Z.shiftl 1 (p + p) in Between (n / b) (div_up n a) else Anything
    | _ => Anything
    end.

  Definition s_inv (A : span) : span := match inv_positive A with Anything => s_opp (inv_positive (s_opp A)) | B =>
    B end.

  Definition s_sqrt (A : span) : span :=
    match A with Between a b => Between (Z.sqrt (Z.shiftl a p)) (Z.sqrt_up (Z.shiftl b p)) | _ => Anything end.

  (** From the lower end of A to the upper end of B. *)
  Definition s_reach (A B : span) : span :=
    match A, B with Between a _, Between _ d => Between a d | _, _ => Anything end.

  Definition s_meet (A B : span) : span :=
    match A, B with Between a b, Between c d => Between (Z.max a c) (Z.min b d) | Anything, _ => B | _, _ => A end.

  (** To k fewer binary places, and to k more. *)
  Definition coarser (k : Z) (A : span) : span := match A with Between a b => Between (down a k) (up b k) | _ => A end.
  Definition finer (k : Z) (A : span) : span := s_times (Z.shiftl 1 k) A.

  (** For a rising function that f encloses at each point. *)
  Definition s_rising (f : Z -> span) (A : span) : span :=
    match A with Between a b => if a =? b then f a else s_reach (f a) (f b) | _ => Anything end.

  Definition surely_positive (A : span) : bool := match A with Between a _ => 0 <? a | _ => false end.
End Operations.

Lemma spans_eq p A x y : spans p A x -> x = y -> spans p A y.
Proof. now intros H <-. Qed.

Lemma add_spans p A B x y : spans p A x -> spans p B y -> spans p (s_add A B) (x + y).
Proof. destruct A, B; simpl; auto. rewrite !plus_IZR. lra. Qed.

Lemma opp_spans p A x : spans p A x -> spans p (s_opp A) (- x).
Proof. destruct A; simpl; auto. rewrite !opp_IZR. lra. Qed.

Lemma sub_spans p A B x y : spans p A x -> spans p B y -> spans p (s_sub A B) (x - y).
Proof. intros. now apply add_spans, opp_spans. Qed.

Lemma times_spans p n A x : spans p A x -> spans p (s_times n A) (IZR n * x).
Proof.
  destruct A; simpl; auto. destruct (Z.leb_spec 0 n) as [?%IZR_le|?%IZR_lt]; simpl; rewrite !mult_IZR; nra.
Qed.

Lemma over_spans p n A x : spans p A x -> spans p (s_over A n) (x / IZR n).
Proof.
  destruct A as [a b|]; simpl; auto. destruct (Z.ltb_spec 0 n) as [N|]; simpl; auto.
  pose proof (div_down_le a n N). pose proof (div_up_ge b n N). apply IZR_lt in N.
  assert (x / IZR n * two p * IZR n = x * two p) by (field; lra). nra.
Qed.

Lemma scale_spans p q A x : spans p A x -> spans p (s_scale q A) (Q2R q * x).
Proof.
  intros H%(times_spans p (Qnum q)). unfold s_scale, Q2R.
  destruct (Z.eqb_spec (Zpos (Qden q)) 1) as [->|]; (eapply spans_eq; [eauto using over_spans|lra]).
Qed.

Lemma meet_spans p A B x : spans p A x -> spans p B x -> spans p (s_meet A B) x.
Proof. destruct A, B; simpl; auto. rewrite max_IZR, min_IZR. cases; lra. Qed.

Lemma product_between a b c d x y : a <= x <= b -> c <= y <= d ->
  Rmin (Rmin (a * c) (a * d)) (Rmin (b * c) (b * d)) <= x * y <= Rmax (Rmax (a * c) (a * d)) (Rmax (b * c) (b * d)).
Proof.
  assert (G : forall k l u v, l <= v <= u -> Rmin (k * l) (k * u) <= k * v <= Rmax (k * l) (k * u))
    by (intros; destruct (Rle_dec 0 k); cases; nra).
  intros X Y. generalize (G y _ _ _ X) (G a _ _ _ Y) (G b _ _ _ Y). rewrite !(Rmult_comm y).
  generalize (Rmin (a * c) (a * d)) (Rmin (b * c) (b * d)) (Rmax (a * c) (a * d)) (Rmax (b * c) (b * d)).
  clear. intros. cases; lra.
Qed.

Section Sound.
  Variable p : Z.
  Hypothesis P : (0 <= p)%Z.
  Let U := two_pos p P.

  Lemma whole_spans n : spans p (whole p n) (IZR n).
  Proof. simpl. rewrite shiftl_real by easy. lra. Qed.

  Lemma within_one_spans n x : Rabs x <= IZR n -> spans p (within_one p n) x.
  Proof. simpl. rewrite abs_le, !shiftl_real, opp_IZR by easy. nra. Qed.

  Lemma ratio_spans q : spans p (s_ratio p q) (Q2R q).
  Proof. apply over_spans, whole_spans. Qed.

  Lemma point_spans n : spans p (Between n n) (IZR n / two p).
  Proof. simpl. replace (_ * _) with (IZR n) by (field; lra). lra. Qed.

  Lemma coarser_spans k A x : (0 <= k)%Z -> spans (p + k) A x -> spans p (coarser k A) x.
  Proof.
    intros K. destruct A as [a b|]; simpl; auto. rewrite two_plus by easy.
    pose proof (down_le a k K). pose proof (up_ge b k K). pose proof (two_pos k K). nra.
  Qed.

  Lemma finer_spans k A x : (0 <= k)%Z -> spans p A x -> spans (p + k) (finer k A) x.
  Proof.
    intros K H%(times_spans p (Z.shiftl 1 k)). unfold finer. destruct (s_times _ _); simpl in *; auto.
    rewrite two_plus, shiftl_real in * by easy. lra.
  Qed.

  Lemma mul_spans A B x y : spans p A x -> spans p B y -> spans p (s_mul p A B) (x * y).
  Proof.
    destruct A as [a b|], B as [c d|]; simpl; auto. intros X Y.
    destruct (_ && _) eqn:E; apply (coarser_spans p (Between _ _) _ P); simpl; rewrite two_plus by easy;
      replace (x * y * _) with (x * two p * (y * two p)) by ring; autorewrite with real.
    - apply andb_true_iff in E as [?%Z.leb_le%IZR_le ?%Z.leb_le%IZR_le]. split; apply Rmult_le_compat; lra.
    - now apply product_between.
  Qed.

  Lemma inv_positive_spans A x : spans p A x -> spans p (inv_positive p A) (/ x).
  Proof.
    destruct A as [a b|]; simpl; auto. destruct (Z.ltb_spec 0 a) as [L|]; simpl; auto. intros X.
    set (n := Z.shiftl 1 _). pose proof (div_up_ge n a L). apply IZR_lt in L.
    assert (0 < x) by nra. pose proof (div_down_le n b ltac:(apply lt_IZR; lra)).
    assert (0 < / x * two p) by now apply Rmult_lt_0_compat; [apply Rinv_0_lt_compat|].
    assert (IZR n = / x * two p * (x * two p)) by (unfold n; rewrite shiftl_real, two_plus by lia; field; lra).
    generalize dependent (/ x * two p). generalize dependent (x * two p). intros. split; nra.
  Qed.

  Lemma inv_spans A x : spans p A x -> spans p (s_inv p A) (/ x).
  Proof.
    intros X. pose proof (inv_positive_spans A x X). unfold s_inv. destruct (inv_positive p A); [easy|].
    eapply spans_eq; [apply opp_spans, inv_positive_spans, opp_spans, X|]. rewrite Rinv_opp. lra.
  Qed.

  Lemma sqrt_spans A x : spans p A x -> spans p (s_sqrt p A) (sqrt x).
  Proof.
    destruct A as [a b|]; simpl; auto. intros X.
    replace (sqrt x * two p) with (sqrt (two p * two p * x)) by (rewrite sqrt_mult_alt, sqrt_square; nra).
    pose proof (shiftl_real a p P) as Ea. pose proof (shiftl_real b p P) as Eb. split.
    - destruct (Z_lt_le_dec (Z.shiftl a p) 0) as [->%Z.sqrt_neg|[S%IZR_le _]%Z.sqrt_spec]; [apply sqrt_pos|].
      rewrite <- (sqrt_square (IZR _)) by apply IZR_le, Z.sqrt_nonneg. apply sqrt_le_1_alt. rewrite mult_IZR in S. nra.
    - rewrite <- (sqrt_square (IZR _)) by apply IZR_le, Z.sqrt_up_nonneg. apply sqrt_le_1_alt.
      destruct (Z_lt_le_dec 0 (Z.shiftl b p)) as [[_ S%IZR_le]%Z.sqrt_up_spec|?%IZR_le]; [rewrite mult_IZR in S|]; nra.
  Qed.

  Lemma reach_spans A B x y z : spans p A x -> spans p B z -> x <= y <= z -> spans p (s_reach A B) y.
  Proof. destruct A, B; simpl; auto. nra. Qed.

  Lemma rising_spans f g A x : (forall y z, y <= z -> g y <= g z) -> (forall n, spans p (f n) (g (IZR n / two p))) ->
    spans p A x -> spans p (s_rising f A) (g x).
  Proof.
    intros G F. destruct A as [a b|]; simpl; auto. intros X. generalize (point_spans a) (point_spans b). simpl.
    intros. assert (IZR a / two p <= x <= IZR b / two p) by nra.
    destruct (Z.eqb_spec a b) as [->|]; [replace x with (IZR b / two p) by lra; apply F|].
    eapply reach_spans; [apply F..|]. split; now apply G.
  Qed.

  Lemma positive_spans A x : spans p A x -> surely_positive A = true -> 0 < x.
  Proof. destruct A; simpl; [|easy]. intros X ?%Z.ltb_lt%IZR_lt. nra. Qed.
End Sound.

(** [auto with spans] follows the shape of the interval expression. *)
Create HintDb spans discriminated.
#[export] Hint Constants Opaque : spans.
#[export] Hint Resolve add_spans opp_spans sub_spans times_spans over_spans whole_spans ratio_spans mul_spans inv_spans
  sqrt_spans scale_spans meet_spans : spans.

(** The same for any equal real expression: it leaves that equation. *)
Ltac enclose := eapply spans_eq; [solve [eauto 20 with spans nocore]|].
