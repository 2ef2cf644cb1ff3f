(** Formulas in one variable. The jet of a formula is its value and its first three derivatives. It follows from
    Leibniz's rule and the chain rule, on reals and in the same way on intervals. *)

From Lip Require Export Curves.ErrorFunction.

Inductive primitive := FExp | FLn | FInv | FSqrt | FSigmoid | FSoftplus | FSin | FCos | FErf.

Inductive formula :=
| FVar | FConst (q : Q) | FPi | FAdd (a b : formula) | FMul (a b : formula) | FTimes (q : Q) (a : formula)
| FApply (f : primitive) (a : formula).

Record jet (T : Type) := Jet { d0 : T; d1 : T; d2 : T; d3 : T }.
Arguments Jet {T}. Arguments d0 {T}. Arguments d1 {T}. Arguments d2 {T}. Arguments d3 {T}.

Definition of_order {T} (k : nat) (J : jet T) : T := match k with 0 => d0 J | 1 => d1 J | 2 => d2 J | _ => d3 J end%nat.

Definition jet_map {T} (f : T -> T) (J : jet T) : jet T := Jet (f (d0 J)) (f (d1 J)) (f (d2 J)) (f (d3 J)).

Section Rules.
  Context {T : Type} (add mul : T -> T -> T) (times : Z -> T -> T).
  Local Infix "+" := add.
  Local Infix "*" := mul.

  Definition jet_sum (a b : jet T) : jet T := Jet (d0 a + d0 b) (d1 a + d1 b) (d2 a + d2 b) (d3 a + d3 b).

  Definition jet_product (a b : jet T) : jet T :=
    Jet (d0 a * d0 b) (d1 a * d0 b + d0 a * d1 b) (d2 a * d0 b + times 2 (d1 a * d1 b) + d0 a * d2 b)
      (d3 a * d0 b + times 3 (d2 a * d1 b + d1 a * d2 b) + d0 a * d3 b).

  (** f is the outer function's jet at [d0 a]. *)
  Definition jet_chain (f a : jet T) : jet T :=
    let square := d1 a * d1 a in
    Jet (d0 f) (d1 f * d1 a) (d2 f * square + d1 f * d2 a)
      ((d3 f * square + times 3 (d2 f * d2 a)) * d1 a + d1 f * d3 a).
End Rules.

(** * On reals *)

Definition primitive_jet (f : primitive) (x : R) : jet R :=
  let s := sigmoid x in let b := s * (1 - s) in
  match f with
  | FExp => Jet (exp x) (exp x) (exp x) (exp x)
  | FLn => let i := / x in Jet (ln x) i (- (i * i)) (2 * (i * i * i))
  | FInv => let i := / x in Jet i (- (i * i)) (2 * (i * i * i)) (-6 * (i * i * (i * i)))
  | FSqrt => let h := / sqrt x / 2 in let q := h * h in Jet (sqrt x) h (-2 * (q * h)) (12 * (q * q * h))
  | FSigmoid => Jet s b (b * (1 - 2 * s)) (b * (1 - 6 * b))
  | FSoftplus => Jet (softplus x) s b (b * (1 - 2 * s))
  | FSin => Jet (sin x) (cos x) (- sin x) (- cos x)
  | FCos => Jet (cos x) (- sin x) (- cos x) (sin x)
  | FErf => let e := 2 / sqrt PI * exp (- (x * x)) in Jet (erf x) e (-2 * x * e) ((4 * (x * x) - 2) * e)
  end.

Fixpoint jet_at (e : formula) (x : R) : jet R :=
  match e with
  | FVar => Jet x 1 0 0
  | FConst q => Jet (Q2R q) 0 0 0
  | FPi => Jet PI 0 0 0
  | FAdd a b => jet_sum Rplus (jet_at a x) (jet_at b x)
  | FMul a b => jet_product Rplus Rmult (fun n => Rmult (IZR n)) (jet_at a x) (jet_at b x)
  | FTimes q a => jet_map (Rmult (Q2R q)) (jet_at a x)
  | FApply f a => jet_chain Rplus Rmult (fun n => Rmult (IZR n)) (primitive_jet f (d0 (jet_at a x))) (jet_at a x)
  end.

Definition derivative (k : nat) (e : formula) (x : R) : R := of_order k (jet_at e x).

Definition takes (f : primitive) (x : R) : Prop := match f with FLn | FSqrt => 0 < x | FInv => x <> 0 | _ => True end.

Fixpoint analytic (e : formula) (x : R) : Prop :=
  match e with
  | FAdd a b | FMul a b => analytic a x /\ analytic b x
  | FTimes _ a => analytic a x
  | FApply f a => analytic a x /\ takes f (d0 (jet_at a x))
  | _ => True
  end.

Definition true_jet (J : R -> jet R) (x : R) : Prop :=
  derives (fun y => d0 (J y)) x (d1 (J x)) /\ derives (fun y => d1 (J y)) x (d2 (J x)) /\
  derives (fun y => d2 (J y)) x (d3 (J x)).

Lemma primitive_true f x : takes f x -> true_jet (primitive_jet f) x.
Proof.
  intros T. destruct root_pi as [? _].
  destruct f; simpl in T; try pose proof (sqrt_lt_R0 x T);
    repeat split; cbn [primitive_jet d0 d1 d2 d3]; derive; field; lra.
Qed.

Lemma jet_true e x : analytic e x -> true_jet (jet_at e) x.
Proof.
  induction e as [| | |a IHa b IHb|a IHa b IHb|q a IH|f a IH]; simpl analytic; intros H.
  1-3: repeat split; simpl; now derive.
  1-2: destruct H as [(? & ? & ?)%IHa (? & ? & ?)%IHb].
  3: destruct (IH H) as (? & ? & ?).
  4: destruct H as [(A & ? & ?)%IH (F0 & F1 & F2)%primitive_true];
       apply (derives_comp _ _ _ _ _ A) in F0, F1, F2.
  all: repeat split; cbn [jet_at jet_map jet_sum jet_product jet_chain d0 d1 d2 d3]; derive; ring.
Qed.

Lemma derivative_derives k e x : (k < 3)%nat -> analytic e x -> derives (derivative k e) x (derivative (S k) e x).
Proof. intros K H%jet_true. destruct k as [|[|[|]]]; try apply H. lia. Qed.

(** * On intervals *)

Definition primitive_spans (p : Z) (f : primitive) (X : span) : jet span :=
  let mul := s_mul p in let one := whole p 1 in
  match f with
  | FExp => let e := s_exp p X in Jet e e e e
  | FLn => let i := s_inv p X in Jet (s_ln p X) i (s_opp (mul i i)) (s_times 2 (mul (mul i i) i))
  | FInv => let i := s_inv p X in let q := mul i i in Jet i (s_opp q) (s_times 2 (mul q i)) (s_times (-6) (mul q q))
  | FSqrt =>
      let r := s_sqrt p X in let h := s_over (s_inv p r) 2 in let q := mul h h in
      Jet r h (s_times (-2) (mul q h)) (s_times 12 (mul (mul q q) h))
  | FSigmoid =>
      let s := s_rising (sigmoid_at p) X in let b := mul s (s_sub one s) in
      Jet s b (mul b (s_sub one (s_times 2 s))) (mul b (s_sub one (s_times 6 b)))
  | FSoftplus =>
      let s := s_rising (sigmoid_at p) X in let b := mul s (s_sub one s) in
      Jet (s_rising (softplus_at p) X) s b (mul b (s_sub one (s_times 2 s)))
  | FSin => let W := s_wave p X in Jet (fst W) (snd W) (s_opp (fst W)) (s_opp (snd W))
  | FCos => let W := s_wave p X in Jet (snd W) (s_opp (fst W)) (s_opp (snd W)) (fst W)
  | FErf =>
      let q := mul X X in let e := mul (erf_factor p) (s_exp p (s_opp q)) in
      Jet (s_rising (erf_at p) X) e (mul (s_times (-2) X) e) (mul (s_sub (s_times 4 q) (whole p 2)) e)
  end.

Fixpoint jet_on (p : Z) (e : formula) (X : span) : jet span :=
  let zero := Between 0 0 in
  match e with
  | FVar => Jet X (whole p 1) zero zero
  | FConst q => Jet (s_ratio p q) zero zero zero
  | FPi => Jet (s_pi p) zero zero zero
  | FAdd a b => jet_sum s_add (jet_on p a X) (jet_on p b X)
  | FMul a b => jet_product s_add (s_mul p) s_times (jet_on p a X) (jet_on p b X)
  | FTimes q a => jet_map (s_scale q) (jet_on p a X)
  | FApply f a => let A := jet_on p a X in jet_chain s_add (s_mul p) s_times (primitive_spans p f (d0 A)) A
  end.

Definition jet_spans (p : Z) (A : jet span) (a : jet R) : Prop :=
  spans p (d0 A) (d0 a) /\ spans p (d1 A) (d1 a) /\ spans p (d2 A) (d2 a) /\ spans p (d3 A) (d3 a).

Lemma jet_on_spans p e X x : (0 <= p)%Z -> spans p X x -> jet_spans p (jet_on p e X) (jet_at e x).
Proof.
  intros P H. assert (spans p (Between 0 0) 0) by (simpl; lra).
  induction e as [| | |a (? & ? & ? & ?) b (? & ? & ? & ?)|a (? & ? & ? & ?) b (? & ? & ? & ?)|q a (? & ? & ? & ?)
    |f a (A & ? & ? & ?)].
  7: assert (jet_spans p (primitive_spans p f (d0 (jet_on p a X))) (primitive_jet f (d0 (jet_at a x))))
       as (? & ? & ? & ?) by (destruct (wave_spans p _ _ P A), f; unfold jet_spans;
         cbn [primitive_spans primitive_jet d0 d1 d2 d3]; (split; [|split; [|split]]); auto 12 with spans nocore).
  all: unfold jet_spans; cbn [jet_on jet_at jet_map jet_sum jet_product jet_chain d0 d1 d2 d3];
    (split; [|split; [|split]]);
    auto 12 with spans nocore.
Qed.

Lemma derivative_spans p k e X x : (0 <= p)%Z -> spans p X x -> spans p (of_order k (jet_on p e X)) (derivative k e x).
Proof. intros P H%(jet_on_spans p e X x P). destruct k as [|[|[|]]]; apply H. Qed.
