(** Arrays, integers in fixed point, and sparse rows.

    An array is a function of the index. [memo], [of_list] and [combination] are extracted to code that fills
    an OCaml array once; bind their results with [let], or each use computes them again. *)

From Lip Require Export Base.Sums.

Definition memo {A} (n : nat) (f : nat -> A) : nat -> A := f.
Definition cached {K A} (f : K -> A) : K -> A := f.  (* extracted with a hash table; K must hold no function *)
Definition of_list {A} (default : A) (l : list A) : nat -> A := fun i => nth i l default.
Definition set {A} (f : nat -> A) (i : nat) (v : A) : nat -> A := fun j => if (j =? i)%nat then v else f j.

Fixpoint zsum (n : nat) (f : nat -> Z) : Z := match n with O => 0%Z | S k => (zsum k f + f k)%Z end.
Fixpoint zmax (n : nat) (f : nat -> Z) : Z := match n with O => 0%Z | S k => Z.max (zmax k f) (f k) end.
Fixpoint every (n : nat) (p : nat -> bool) : bool := match n with O => true | S k => p k && every k p end.
Definition some (n : nat) (p : nat -> bool) : bool := negb (every n (fun i => negb (p i))).

Lemma zsum_real n f : IZR (zsum n f) = sum n (fun i => IZR (f i)).
Proof. induction n; simpl; [easy|]. now rewrite plus_IZR, IHn. Qed.

Lemma zmax_ge n f i : (i < n)%nat -> (f i <= zmax n f)%Z.
Proof. induction n; simpl; [lia|]. destruct (Nat.eq_dec i n) as [->|]; lia. Qed.

Lemma zmax_nonneg n f : (0 <= zmax n f)%Z.
Proof. induction n; simpl; lia. Qed.

Lemma every_true n p : every n p = true <-> forall i, (i < n)%nat -> p i = true.
Proof.
  induction n; simpl; [intuition lia|]. rewrite andb_true_iff, IHn. split; [|auto].
  intros [] i ?. destruct (Nat.eq_dec i n) as [->|]; auto. apply H0; lia.
Qed.

Lemma some_false n p : some n p = false <-> forall i, (i < n)%nat -> p i = false.
Proof. unfold some. rewrite negb_false_iff, every_true. now setoid_rewrite negb_true_iff. Qed.

Lemma some_true n p : some n p = true -> exists i, (i < n)%nat /\ p i = true.
Proof.
  unfold some. induction n; simpl; [easy|]. destruct (p n) eqn:E; [eauto|].
  intros H. destruct (IHn H) as (i & ? & ?). eauto.
Qed.

(** * Fixed point *)

Definition b2z (b : bool) : Z := if b then 1%Z else 0%Z.
Definition two (bits : Z) : R := IZR (2 ^ bits).
Definition down (x bits : Z) : Z := Z.shiftr x bits.
Definition up (x bits : Z) : Z := (- Z.shiftr (- x) bits)%Z.
Definition loses (x bits : Z) : bool := negb (Z.shiftl (Z.shiftr x bits) bits =? x)%Z.
Definition qdown (q : Q) (bits : Z) : Z := (Z.shiftl (Qnum q) bits / Zpos (Qden q))%Z.
Definition qup (q : Q) (bits : Z) : Z := (- qdown (- q) bits)%Z.
Definition qloses (q : Q) (bits : Z) : bool := negb (Z.shiftl (Qnum q) bits mod Zpos (Qden q) =? 0)%Z.
Definition fixed_point (n bits : Z) : Q := n # Z.to_pos (Z.shiftl 1 bits).

Lemma max_IZR a b : IZR (Z.max a b) = Rmax (IZR a) (IZR b).
Proof. destruct (Z.max_spec a b) as [[H ->]|[H ->]]; [apply IZR_lt in H|apply IZR_le in H]; cases; lra. Qed.

Lemma min_IZR a b : IZR (Z.min a b) = Rmin (IZR a) (IZR b).
Proof. destruct (Z.min_spec a b) as [[H ->]|[H ->]]; [apply IZR_lt in H|apply IZR_le in H]; cases; lra. Qed.

Lemma b2z_range b : 0 <= IZR (b2z b) <= 1.
Proof. destruct b; simpl; lra. Qed.

Lemma two_pos bits : (0 <= bits)%Z -> 0 < two bits.
Proof. intros. apply IZR_lt. lia. Qed.

Lemma two_plus a b : (0 <= a)%Z -> (0 <= b)%Z -> two (a + b) = two a * two b.
Proof. intros. unfold two. now rewrite Z.pow_add_r, mult_IZR. Qed.

Lemma shiftl_real x bits : (0 <= bits)%Z -> IZR (Z.shiftl x bits) = IZR x * two bits.
Proof. intros. now rewrite Z.shiftl_mul_pow2, mult_IZR. Qed.

(** [autorewrite with real] moves IZR and Q2R inward. *)
#[export] Hint Rewrite plus_IZR minus_IZR mult_IZR opp_IZR abs_IZR max_IZR min_IZR zsum_real
  Q2R_plus Q2R_minus Q2R_mult Q2R_opp : real.
#[export] Hint Rewrite shiftl_real using (assumption || lia) : real.

Lemma down_spec x bits : (0 <= bits)%Z ->
  0 <= IZR x - IZR (down x bits) * two bits <= IZR (b2z (loses x bits)) * two bits.
Proof.
  intros. unfold two, down, loses. rewrite <- !mult_IZR, <- minus_IZR, Z.shiftl_mul_pow2, Z.shiftr_div_pow2 by easy.
  pose proof (Z.div_mod x (2 ^ bits)). pose proof (Z.mod_pos_bound x (2 ^ bits)).
  destruct (Z.eqb_spec (x / 2 ^ bits * 2 ^ bits) x); split; apply IZR_le; cbn [negb b2z]; lia.
Qed.

Lemma down_le x bits : (0 <= bits)%Z -> IZR (down x bits) * two bits <= IZR x.
Proof. intros H. pose proof (down_spec x bits H). lra. Qed.

Lemma up_ge x bits : (0 <= bits)%Z -> IZR x <= IZR (up x bits) * two bits.
Proof. intros H. pose proof (down_le (- x) bits H). unfold up, down in *. rewrite opp_IZR in *. lra. Qed.

Lemma qdown_spec q bits : (0 <= bits)%Z -> 0 <= Q2R q * two bits - IZR (qdown q bits) <= IZR (b2z (qloses q bits)).
Proof.
  intros H. destruct q as [n d]. unfold qdown, qloses, Q2R. cbn [Qnum Qden].
  pose proof (shiftl_real n bits H) as E. set (m := Z.shiftl n bits) in *.
  assert (0 < IZR (Zpos d)) by now apply IZR_lt.
  rewrite (Z.div_mod m (Zpos d)), plus_IZR, mult_IZR in E by easy.
  destruct (Z.mod_pos_bound m (Zpos d) eq_refl) as [A%IZR_le B%IZR_lt].
  assert (F : (IZR n * / IZR (Zpos d) * two bits - IZR (m / Zpos d)) * IZR (Zpos d) = IZR (m mod Zpos d))
    by (field_simplify; lra).
  destruct (Z.eqb_spec (m mod Zpos d) 0) as [Z|]; [rewrite Z in *|]; cbn [negb b2z]; nra.
Qed.

Lemma qup_ge q bits : (0 <= bits)%Z -> Q2R q * two bits <= IZR (qup q bits).
Proof. intros H. pose proof (qdown_spec (- q) bits H). unfold qup. autorewrite with real in *. lra. Qed.

Lemma fixed_point_real n bits : (0 <= bits)%Z -> Q2R (fixed_point n bits) = IZR n / two bits.
Proof. intros. unfold Q2R, fixed_point. cbn [Qnum Qden]. now rewrite Z.shiftl_1_l, Z2Pos.id by lia. Qed.

Lemma Q2R_inject n : Q2R (inject_Z n) = IZR n.
Proof. unfold Q2R; simpl. lra. Qed.

Lemma Q2R_red q : Q2R (Qred q) = Q2R q.
Proof. apply Qeq_eqR, Qred_correct. Qed.

Lemma Q2R_zero : Q2R 0 = 0.
Proof. apply (Q2R_inject 0). Qed.

Lemma Q2R_one : Q2R 1 = 1.
Proof. apply (Q2R_inject 1). Qed.

#[export] Hint Rewrite Q2R_inject Q2R_red Q2R_zero Q2R_one : real.

Lemma qle_spec p q : reflect (Q2R p <= Q2R q) (Qle_bool p q).
Proof. apply iff_reflect. rewrite Qle_bool_iff. split; [apply Rle_Qle|apply Qle_Rle]. Qed.

Lemma qeq_spec p q : reflect (Q2R p = Q2R q) (Qeq_bool p q).
Proof. apply iff_reflect. rewrite Qeq_bool_iff. split; [apply eqR_Qeq|apply Qeq_eqR]. Qed.

(** * Sparse rows *)

Definition zrow := list (nat * Z).

Fixpoint rdot (r : zrow) (v : vector) : R :=
  match r with [] => 0 | (j, c) :: rest => IZR c * v j + rdot rest v end.

Fixpoint zdot (r : zrow) (v : nat -> Z) : Z :=
  match r with [] => 0%Z | (j, c) :: rest => (c * v j + zdot rest v)%Z end.

Definition entry (r : zrow) (j : nat) : Z := zdot r (fun i => b2z (i =? j)%nat).
Definition absolute (r : zrow) : zrow := map (fun p => (fst p, Z.abs (snd p))) r.

(** c times the matrix with m rows and n columns. Rows whose coefficient is 0 cost nothing. *)
Definition combination (n m : nat) (c : nat -> Z) (rows : nat -> zrow) : nat -> Z :=
  fun j => if (j <? n)%nat then zsum m (fun i => c i * entry (rows i) j)%Z else 0%Z.

(** The columns increase, from [first] on, and stay below n. *)
Fixpoint ascending {A} (first n : nat) (r : list (nat * A)) : bool :=
  match r with [] => true | (j, _) :: rest => (first <=? j)%nat && (j <? n)%nat && ascending (S j) n rest end.

Lemma ascending_cons {A} first n j (c : A) r :
  ascending first n ((j, c) :: r) = true <-> (first <= j < n)%nat /\ ascending (S j) n r = true.
Proof. cbn [ascending]. now rewrite !andb_true_iff, Nat.leb_le, Nat.ltb_lt. Qed.

Lemma ascending_map {A B} (f : nat * A -> B) n r : forall first,
  ascending first n (map (fun p => (fst p, f p)) r) = ascending first n r.
Proof. induction r as [|[]]; simpl; congruence. Qed.

Lemma ascending_in {A} n (r : list (nat * A)) p : forall first, ascending first n r = true -> In p r -> (fst p < n)%nat.
Proof. induction r as [|[]]; [easy|]. intros first []%ascending_cons [<-|]; [easy|eauto]. Qed.

Lemma zdot_real r v : IZR (zdot r v) = rdot r (fun j => IZR (v j)).
Proof. induction r as [|[]]; simpl; [easy|]. now rewrite plus_IZR, mult_IZR, IHr. Qed.

Lemma dot_ext r u v : (forall p, In p r -> u (fst p) = v (fst p)) -> dot r u = dot r v.
Proof.
  induction r as [|[j c]]; simpl; intros H; [easy|]. rewrite IHr, (H (j, c) (or_introl eq_refl) : u j = v j); auto.
Qed.

Lemma dot_linear r a b u v : dot r (fun j => a * u j + b * v j) = a * dot r u + b * dot r v.
Proof. induction r as [|[]]; simpl; [|rewrite IHr]; lra. Qed.

Lemma dot_scale r a u : dot r (fun j => a * u j) = a * dot r u.
Proof. induction r as [|[]]; simpl; [|rewrite IHr]; lra. Qed.

Lemma rdot_linear r a b u v : rdot r (fun j => a * u j + b * v j) = a * rdot r u + b * rdot r v.
Proof. induction r as [|[]]; simpl; [|rewrite IHr]; lra. Qed.

Lemma rdot_scale r a u : rdot r (fun j => a * u j) = a * rdot r u.
Proof. induction r as [|[]]; simpl; [|rewrite IHr]; lra. Qed.

Lemma rdot_absolute n r u v : forall first, ascending first n r = true ->
  (forall j, (j < n)%nat -> Rabs (u j) <= v j) -> Rabs (rdot r u) <= rdot (absolute r) v.
Proof.
  induction r as [|[j c]]; intros first A H; simpl; [cases; lra|]. apply ascending_cons in A as [[_ Hj] A].
  eapply Rle_trans; [apply Rabs_triang|]. apply Rplus_le_compat; [|eauto].
  rewrite abs_IZR. apply abs_mul_le; auto using Rle_refl.
Qed.

Lemma rdot_dense n r v : forall first, ascending first n r = true -> rdot r v = sum n (fun j => IZR (entry r j) * v j).
Proof.
  unfold entry. induction r as [|[j c]]; intros first A; simpl; [rewrite sum_zero; intros; lra|].
  apply ascending_cons in A as [[_ Hj] A]. rewrite (IHr _ A).
  replace (IZR c * v j) with (sum n (fun i => IZR c * IZR (b2z (j =? i)%nat) * v i)).
  - rewrite <- sum_plus. apply sum_ext. intros. autorewrite with real. lra.
  - rewrite (sum_single n _ j Hj); [rewrite Nat.eqb_refl; simpl; lra|].
    intros i _ ?. destruct (Nat.eqb_spec j i); [congruence|simpl; lra].
Qed.

Lemma combination_real n m c rows v : (forall i, (i < m)%nat -> ascending 0 n (rows i) = true) ->
  sum n (fun j => IZR (combination n m c rows j) * v j) = sum m (fun i => IZR (c i) * rdot (rows i) v).
Proof.
  intros A. transitivity (sum n (fun j => sum m (fun i => IZR (c i) * (IZR (entry (rows i) j) * v j)))).
  - apply sum_ext. intros j Hj%Nat.ltb_lt. unfold combination. rewrite Hj, zsum_real, <- sum_scale_r.
    apply sum_ext. intros. rewrite mult_IZR. lra.
  - rewrite sum_swap. apply sum_ext. intros i Hi. now rewrite sum_scale, (rdot_dense n _ v _ (A i Hi)).
Qed.
