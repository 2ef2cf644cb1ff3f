(** The integer nearest to 2^40 times a cosine, from Machin's series for π and Taylor's for the cosine. *)

From Coq Require Import Machin.
From Lip Require Export Frequencies.Fourier.

Definition root_bits : Z := 40.

Definition whole (n : nat) : Q := inject_Z (Z.of_nat n).

Lemma whole_real n : Q2R (whole n) = INR n.
Proof. unfold whole. now rewrite Q2R_inject, INR_IZR_INZ. Qed.

Lemma quotient_real p q : Q2R q <> 0 -> Q2R (p / q) = Q2R p / Q2R q.
Proof. intros H. apply Q2R_div. intros E%Qeq_eqR. now rewrite Q2R_zero in E. Qed.

(** The sum of (-1)^k (2 / 3^(2k+1) + 1 / 7^(2k+1)) / (2k+1) up to k = n. *)
Fixpoint machin (n : nat) : Q :=
  let odd := (2 * n + 1)%nat in
  let part base := (inject_Z ((-1) ^ Z.of_nat n) / inject_Z (base ^ Z.of_nat odd) / whole odd)%Q in
  Qred (match n with O => 0 | S n => machin n end + (whole 2 * part 3%Z + part 7%Z)).

Lemma machin_real n : Q2R (machin n) = sum_f_R0 (tg_alt PI_2_3_7_tg) n.
Proof.
  assert (Step : forall n, Q2R (machin n) = Q2R match n with O => 0 | S n => machin n end + tg_alt PI_2_3_7_tg n).
  { clear n. intros n. assert (Odd : INR (2 * n + 1) <> 0) by (apply not_0_INR; lia).
    assert (3 ^ (2 * n + 1) <> 0 /\ 7 ^ (2 * n + 1) <> 0) as [] by (split; apply pow_nonzero; lra).
    destruct n; cbn [machin]; rewrite Q2R_red, !Q2R_plus, Q2R_mult; f_equal;
      rewrite !quotient_real; rewrite ?whole_real, ?Q2R_inject, <- ?pow_IZR; try easy;
      unfold tg_alt, PI_2_3_7_tg, Ratan_seq; rewrite !pow_inv; change (INR 2) with 2; now field. }
  induction n; rewrite Step; [rewrite Q2R_zero; simpl; lra|now rewrite IHn].
Qed.

Definition pi_ends (n : nat) : Q * Q :=
  (fixed_point (qdown (machin (S (2 * n))) 112) 110, fixed_point (qup (machin (2 * n)) 112) 110).

Lemma pi_ends_sound n : Q2R (fst (pi_ends n)) <= PI <= Q2R (snd (pi_ends n)).
Proof.
  pose proof (PI_2_3_7_ineq n) as H. rewrite <- !machin_real in H. unfold pi_ends, fst, snd.
  pose proof (qdown_spec (machin (S (2 * n))) 112 ltac:(easy)). pose proof (qup_ge (machin (2 * n)) 112 ltac:(easy)).
  rewrite !fixed_point_real by easy. unfold two in *.
  set (a := (2 ^ 112)%Z) in *. set (b := (2 ^ 110)%Z). compute in a, b. subst a b. lra.
Qed.

(** The term n of the cosine's series, and the sum up to it. *)
Fixpoint taylor (x : Q) (n : nat) : Q * Q :=
  match n with
  | O => (1, 1)%Q
  | S n => let (term, total) := taylor x n in
           let term := Qred (- term * x * x / whole (S (S (2 * n))) / whole (S (2 * n))) in (term, Qred (total + term))
  end.

Lemma taylor_real x n : Q2R (fst (taylor x n)) = cos_term (Q2R x) n /\ Q2R (snd (taylor x n)) = cos_approx (Q2R x) n.
Proof.
  unfold cos_approx. induction n as [|n IH]; [cbn [taylor fst snd]; rewrite Q2R_one; unfold cos_term; simpl; lra|].
  cbn [taylor sum_f_R0]. destruct (taylor x n) as [term total]. cbn [fst snd] in *. destruct IH as [Term <-].
  rewrite (Q2R_red (_ + _)), Q2R_plus. set (next := Qred _). enough (Q2R next = cos_term (Q2R x) (S n)) as -> by easy.
  unfold next.
  rewrite Q2R_red, !quotient_real, !Q2R_mult, Q2R_opp, !whole_real, Term by (rewrite whole_real; now apply not_0_INR).
  unfold cos_term. replace (2 * S n)%nat with (S (S (2 * n))) by lia. rewrite !fact_simpl, !mult_INR. cbn [pow].
  field. repeat split; (apply INR_fact_neq_0 || now apply not_0_INR).
Qed.

Definition near (n : Z) (x : R) : Prop := Rabs (IZR n - two root_bits * x) < 1.

(** Of cos (π x), for x from 0 to 1/2. *)
Definition small_cosine (pi : Q * Q) (x : Q) : result Z :=
  let (low, high) := ((fst pi * x)%Q, (snd pi * x)%Q) in
  let one := inject_Z (Z.shiftl 1 root_bits) in
  let (least, most) := ((one * snd (taylor high 17))%Q, (one * snd (taylor low 18))%Q) in
  let n := qdown (least + (1 # 2)) 0 in
  require Qle_bool 0 x && Qle_bool 0 low && Qle_bool high (whole 2)
          && negb (Qle_bool least (inject_Z (n - 1))) && negb (Qle_bool (inject_Z (n + 1)) most)
  else "a root of unity could not be enclosed";
  Ok n.

Lemma small_cosine_sound pi x n : Q2R (fst pi) <= PI <= Q2R (snd pi) ->
  small_cosine pi x = Ok n -> near n (cos (PI * Q2R x)).
Proof.
  intros Pi. unfold small_cosine. pose proof (proj2 (taylor_real (snd pi * x) 17)) as Least.
  pose proof (proj2 (taylor_real (fst pi * x) 18)) as Most. revert Least Most.
  generalize (snd (taylor (snd pi * x) 17)) (snd (taylor (fst pi * x) 18)). intros least most Least Most H.
  set (m := qdown _ 0) in H. clearbody m. step H as Tests. injection H as ->.
  repeat match type of Tests with context [Qle_bool ?p ?q] => destruct (qle_spec p q); try discriminate Tests end.
  clear Tests. rewrite ?Q2R_mult, ?Q2R_inject, ?Q2R_zero, ?whole_real in *.
  rewrite shiftl_real, ?minus_IZR, ?plus_IZR in * by discriminate. change (INR 2) with 2 in *.
  set (low := Q2R (fst pi) * Q2R x) in *. set (high := Q2R (snd pi) * Q2R x) in *. set (a := PI * Q2R x).
  assert (low <= a <= high) by (unfold low, high, a; nra). pose proof PI2_3_2.
  destruct (pre_cos_bound high 8) as [Low _]; [lra..|]. destruct (pre_cos_bound low 8) as [_ High]; [lra..|].
  assert (cos high <= cos a /\ cos a <= cos low) as [] by (split; apply cos_decr_1; lra).
  cbn [Nat.mul Nat.add] in Low, High. pose proof (two_pos root_bits ltac:(easy)). apply Rabs_def1; nra.
Qed.

Definition pi : Q * Q := pi_ends 17.

(** Of cos (π p / q). *)
Definition cosine (p : Z) (q : positive) : result Z :=
  let s := Z.abs (p mod (2 * Zpos q) - Zpos q) in
  if (2 * s <=? Zpos q)%Z then do n <- small_cosine pi (s # q); Ok (- n)%Z else small_cosine pi ((Zpos q - s) # q).

Theorem cosine_sound p q n : cosine p q = Ok n -> near n (cos (PI * IZR p / IZR (Zpos q))).
Proof.
  unfold cosine. set (s := Z.abs _). assert (Q : IZR (Zpos q) <> 0) by now apply not_0_IZR.
  assert (E : cos (PI * IZR p / IZR (Zpos q)) = - cos (PI * Q2R (s # q))).
  { transitivity (- cos (PI * Q2R ((p mod (2 * Zpos q) - Zpos q) # q))).
    - rewrite <- neg_cos, <- (cos_turns (_ + PI) (p / (2 * Zpos q))), Z.mod_eq by easy. f_equal.
      unfold Q2R. cbn [Qnum Qden]. rewrite !minus_IZR, !mult_IZR. now field.
    - f_equal. unfold s, Q2R. cbn [Qnum Qden]. rewrite abs_IZR. cases; [rewrite <- cos_neg|]; f_equal; lra. }
  rewrite E. destruct Z.leb; intros H.
  - step H as m Near. injection H as <-. apply (small_cosine_sound _ _ _ (pi_ends_sound 17)) in Near.
    unfold near in *. rewrite opp_IZR, <- Rabs_Ropp.
    now replace (- (_ - _)) with (IZR m - two root_bits * cos (PI * Q2R (s # q))) by lra.
  - apply (small_cosine_sound _ _ _ (pi_ends_sound 17)) in H. rewrite <- Rtrigo_facts.cos_pi_minus.
    replace (PI - _) with (PI * Q2R ((Zpos q - s) # q)); [easy|]. unfold Q2R. cbn [Qnum Qden]. rewrite minus_IZR.
    now field.
Qed.

(** * The roots of a torus *)

Definition period (T : torus) : Z := Z.lcm (x1 T) (Z.lcm (x2 T) (x3 T)).

(** The cosine and the sine of [angle T k x]. *)
Definition roots (T : torus) : result (cell -> cell -> Z * Z) :=
  let n := period T in
  let steps := both Z.div (at_ n n n) T in
  require (0 <? n)%Z && same (T * steps) (at_ n n n) else "a torus has no period";
  do table <- each (fun j => do c <- cosine (2 * j) (Z.to_pos n); do s <- cosine (n - 4 * j) (Z.to_pos (2 * n));
    Ok (c, s))
                   (counting n);
  let table := of_list (0, 0)%Z table in
  Ok (fun k x => let y := (k * x * steps)%cell in table (Z.to_nat ((x1 y + x2 y + x3 y) mod n))).

Lemma each_nth {A B} (f : A -> result B) l bs a b i : each f l = Ok bs -> (i < length l)%nat ->
  f (nth i l a) = Ok (nth i bs b).
Proof. intros H%each_ok. revert i. induction H; intros [|i] I; simpl in *; auto; try lia. apply IHForall2. lia. Qed.

Theorem roots_sound T root k x : roots T = Ok root ->
  near (fst (root k x)) (cos (angle T k x)) /\ near (snd (root k x)) (sin (angle T k x)).
Proof.
  unfold roots. generalize (period T). intros n. generalize (both Z.div (at_ n n n) T). intros steps H.
  step H as [N%Z.ltb_lt Steps]%andb_prop. step H as table Table. injection H as <-. cbv beta zeta.
  set (m := (_ + _ + _)%Z). pose proof (Z.mod_pos_bound m n N) as J. pose proof (IZR_lt _ _ N).
  apply (each_nth _ _ _ (Z.of_nat 0) (0, 0)%Z (Z.to_nat (m mod n))) in Table;
    unfold counting in *; [|rewrite map_length, seq_length; lia].
  rewrite map_nth, seq_nth, Nat.add_0_l, Z2Nat.id in Table by lia.
  step Table as c C%cosine_sound. step Table as s S%cosine_sound. unfold of_list. injection Table as <-.
  rewrite Z2Pos.id in C, S by lia.
  replace (angle T k x) with (PI * IZR (2 * (m mod n)) / IZR n + 2 * PI * IZR (m / n)).
  - rewrite cos_turns, sin_turns, <- cos_shift. split; [easy|]. cbn [snd].
    replace (PI / 2 - _) with (PI * IZR (n - 4 * (m mod n)) / IZR (2 * n)); [easy|]. autorewrite with real. field. lra.
  - transitivity (2 * PI * IZR m / IZR n); [rewrite Z.mod_eq by lia; autorewrite with real; field; lra|].
    assert (Step : forall p d, (Zpos p * d = n)%Z -> IZR d = IZR n / IZR (Zpos p))
      by (intros p d <-; rewrite mult_IZR; field; now apply not_0_IZR).
    destruct (same_spec (T * steps) (at_ n n n)) as [E|]; [|easy].
    unfold m, angle. coordinates. autorewrite with real.
    rewrite (Step _ _ (f_equal x1 E)), (Step _ _ (f_equal x2 E)), (Step _ _ (f_equal x3 E)). cbn [sides x1 x2 x3].
    field. repeat split; (lra || now apply not_0_IZR).
Qed.
