(** Weights and biases to b binary places: the counterpart of [Block.rounded] in operators.py.

    A rational is rounded down. The roots of a [Surd] are found so finely that it moves by at most a quarter of the
    last place, and it is then rounded to nearest. *)

From Lip Require Export Base.Weights.

(** c / sqrt v in b places, rounded towards 0. Coq's root of a negative number is 0, and so is a quotient by 0. *)
Definition root_term (b : Z) (t : Q * Q) : Z :=
  let (v, c) := t in (Z.sgn (Qnum c) * Z.sqrt (qdown (c * c / v) (2 * b)))%Z.

(** Within 2^-b of the sum of the roots. *)
Definition root_sum (b : Z) (terms : list (Q * Q)) : Q :=
  let b := (b + Z.log2 (Z.of_nat (length terms)) + 1)%Z in
  fixed_point (fold_right (fun t sum => root_term b t + sum)%Z 0%Z terms) b.

(** A rational among irrational numbers is written as the term c / sqrt 1. *)
Definition approximation (b : Z) (terms : list (Q * Q)) : Q :=
  match terms with [(v, c)] => if Qeq_bool v 1 then c else root_sum b terms | _ => root_sum b terms end.

(** The factor of a [Surd] is at most 2 to this power. *)
Definition factor_bits (c : real) : Z :=
  match c with Surd f _ => let n := Z.max (qup f 0) (qup (- f) 0) in if (n <=? 1)%Z then 0 else Z.log2 (n - 1) + 1
             | Exact _ => 0 end%Z.

Definition round_real (b guard : Z) (c : real) : Z :=
  match c with
  | Exact q => qdown q b
  | Surd f terms => down (qdown (f * approximation (b + 2 + Z.max guard (factor_bits c)) terms) (b + 1) + 1) 1
  end.

Definition real_loses (b : Z) (c : real) : bool :=
  match c with Exact q => qloses q b | Surd _ terms => if terms then false else true end.

Definition same_q (p q : Q) : bool := (Qnum p =? Qnum q)%Z && (Zpos (Qden p) =? Zpos (Qden q))%Z.

Fixpoint same_terms (s t : list (Q * Q)) : bool :=
  match s, t with
  | [], [] => true
  | (v, c) :: s, (w, d) :: t => same_q v w && same_q c d && same_terms s t
  | _, _ => false
  end.

(** [round_real] on a row. Neighbours mostly have the same roots, which are then taken once. *)
Fixpoint round_from (b : Z) (guards : nat -> Z) (known : list (Q * Q)) (guard : Z) (root : Q) (r : wrow) : zrow :=
  match r with
  | [] => []
  | (j, Surd f terms as c) :: rest =>
      let g := Z.max (guards j) (factor_bits c) in
      let root := if (g =? guard)%Z && same_terms terms known then root else approximation (b + 2 + g) terms in
      (j, down (qdown (f * root) (b + 1) + 1) 1) :: round_from b guards terms g root rest
  | (j, Exact q) :: rest => (j, qdown q b) :: round_from b guards known guard root rest
  end.

Definition round_row (b : Z) (guards : nat -> Z) (r : wrow) : zrow :=
  round_from b guards [] 0 (approximation (b + 2 + 0) []) r.

(** How many of n rows to keep: all of a small matrix, and none of a large one, whose rows are computed anew. *)
Definition worth_keeping {A} (n : nat) (rows : nat -> list A) : nat :=
  if (Z.of_nat (n * length (rows (n / 2)%nat)) <=? 2 ^ 18)%Z then n else O.

(** Any [guards] are sound. With the kernel's, which depend on the blocks of the matrix, each entry is the kernel's. *)
Definition round_guarded (guards : nat -> nat -> Z) (b : Z) (n : nat) (rows : nat -> wrow) (biases : nat -> real) :=
  let rounded i := round_row b (guards i) (rows i) in
  let guard := (1 + zmax n (fun i => factor_bits (biases i)))%Z in
  let rounded := memo (worth_keeping n rows) rounded in
  {| mweight := pack n rounded;
     mabs := pack n (fun i => absolute (rounded i));
     mbias := memo n (fun i => round_real b guard (biases i));
     inexact := memo n (fun i => real_loses b (biases i) ||
                                 existsb (fun p => negb (is_exact (snd p)) || real_loses b (snd p)) (rows i)) |}.

Definition round_layer := round_guarded (fun _ _ => 0%Z).

Lemma qdown_floor q b : (0 <= b)%Z -> IZR (qdown q b) <= Q2R q * two b < IZR (qdown q b) + 1.
Proof.
  intros Hb. split; [pose proof (qdown_spec q b Hb); lra|]. destruct q as [n d]. unfold qdown, Q2R. cbn [Qnum Qden].
  assert (D : 0 < IZR (Zpos d)) by now apply IZR_lt.
  pose proof (Z.mul_succ_div_gt (Z.shiftl n b) (Zpos d) eq_refl) as L%IZR_lt.
  rewrite mult_IZR, succ_IZR, shiftl_real in L by easy. apply Rmult_lt_reg_r with (1 := D). field_simplify; lra.
Qed.

Lemma root_term_close b v c : (0 <= b)%Z -> Rabs (Q2R c / sqrt (Q2R v) * two b - IZR (root_term b (v, c))) <= 1.
Proof.
  intros Hb. unfold root_term. pose proof (qdown_floor (c * c / v) (2 * b) ltac:(lia)) as F. pose proof (two_pos b Hb).
  set (n := qdown _ _) in *. replace (2 * b)%Z with (b + b)%Z in F by lia. rewrite two_plus in F by easy.
  assert (E : Q2R (c * c / v) = Q2R c * Q2R c * / Q2R v).
  { unfold Qdiv. rewrite !Q2R_mult. f_equal. destruct (Qeq_dec v 0) as [Z|]; [|now apply Q2R_inv].
    rewrite (Qeq_eqR _ _ Z), (Qeq_eqR (/ v) 0), Q2R_zero, Rinv_0; [easy|now rewrite Z]. }
  rewrite E in F. clear E. destruct (Rle_dec (Q2R v) 0) as [V|V].
  { assert (/ Q2R v <= 0) by (destruct V as [?%Rinv_lt_0_compat| ->]; rewrite ?Rinv_0; lra).
    assert (n <= 0)%Z by (apply le_IZR; assert (Q2R c * Q2R c * / Q2R v <= 0) by nra; nra).
    replace (Z.sqrt n) with 0%Z by (now destruct n). unfold Rdiv. rewrite sqrt_neg_0, Rinv_0, Z.mul_0_r by easy.
    cases; lra. }
  assert (S : 0 < / sqrt (Q2R v)) by (apply Rinv_0_lt_compat, sqrt_lt_R0; lra).
  rewrite <- (sqrt_sqrt (Q2R v)), Rinv_mult in F by lra. set (x := Q2R c / _ * _).
  replace (_ * (two b * two b)) with (x * x) in F by (unfold x; lra).
  assert (N : (0 <= n)%Z) by (enough (-1 < n)%Z by lia; apply lt_IZR; nra).
  destruct (Z.sqrt_spec n N) as [Lo%IZR_le Hi%Zlt_le_succ%IZR_le]. pose proof (IZR_le _ _ (Z.sqrt_nonneg n)).
  rewrite !mult_IZR, ?succ_IZR in *. assert (U : 0 < / IZR (Zpos (Qden c)) * (/ sqrt (Q2R v) * two b))
    by (repeat apply Rmult_lt_0_compat; auto; now apply Rinv_0_lt_compat, IZR_lt).
  assert (X : x = IZR (Qnum c) * (/ IZR (Zpos (Qden c)) * (/ sqrt (Q2R v) * two b))) by (unfold x, Q2R at 1; lra).
  clearbody x. apply abs_le. destruct (Z.sgn_spec (Qnum c)) as [[P%IZR_lt ->]|[[P ->]|[P%IZR_lt ->]]].
  - assert (0 < x) by nra. clear X U. split; nra.
  - rewrite <- P in X. lra.
  - assert (x < 0) by nra. assert (IZR (Z.sqrt n) <= - x <= IZR (Z.sqrt n) + 1); [|simpl Z.opp; lra].
    split; apply Rsqr_incr_0_var; unfold Rsqr; lra.
Qed.

Lemma root_sum_close b terms : (0 <= b)%Z -> Rabs (roots terms - Q2R (root_sum b terms)) * two b <= 1.
Proof.
  intros Hb. unfold root_sum. set (n := Z.of_nat (length terms)). pose proof (Z.log2_nonneg n).
  assert (N : IZR n <= two (Z.log2 n + 1)).
  { apply IZR_le. destruct (Z.eq_dec n 0) as [->|]; [easy|]. apply Z.lt_le_incl, Z.log2_spec. lia. }
  rewrite <- Z.add_assoc. set (g := (Z.log2 n + 1)%Z) in *. set (s := fold_right _ _ _).
  assert (G : (0 <= g)%Z) by lia. pose proof (two_pos b Hb). pose proof (two_pos g G).
  assert (B : Rabs (roots terms * two (b + g) - IZR s) <= IZR n).
  { unfold s, n. clearbody g. clear - Hb G. induction terms as [|[v c] terms IH]; [simpl; cases; lra|].
    pose proof (root_term_close (b + g) v c ltac:(lia)). cbn [roots fold_right length].
    rewrite Nat2Z.inj_succ, succ_IZR, plus_IZR, abs_le in *. lra. }
  rewrite fixed_point_real, two_plus in * by lia.
  replace (roots terms * _ - _) with ((roots terms - IZR s / (two b * two g)) * (two b * two g)) in B by (field; lra).
  rewrite Rabs_mult, (Rabs_pos_eq (_ * _)) in B by nra. nra.
Qed.

Lemma approximation_close b terms : (0 <= b)%Z -> Rabs (roots terms - Q2R (approximation b terms)) * two b <= 1.
Proof.
  intros Hb. pose proof (root_sum_close b terms Hb). destruct terms as [|[v c] []]; try easy. cbn [approximation].
  destruct (qeq_spec v 1) as [E|]; [|easy]. cbn [roots]. rewrite E, Q2R_one, sqrt_1.
  replace (_ - _) with 0 by lra. rewrite Rabs_R0. lra.
Qed.

Lemma factor_bounded f terms g : (factor_bits (Surd f terms) <= g)%Z -> (0 <= g)%Z /\ Rabs (Q2R f) <= two g.
Proof.
  cbn [factor_bits]. set (n := Z.max _ _). intros H. pose proof (Z.log2_nonneg (n - 1)).
  assert (0 <= g /\ n <= 2 ^ g)%Z as [G N%IZR_le].
  { destruct (Z.leb_spec n 1); (split; [lia|]); [lia|]. enough (n - 1 < 2 ^ g)%Z by lia. apply Z.log2_lt_pow2; lia. }
  split; [easy|]. pose proof (qup_ge f 0 ltac:(easy)) as A. pose proof (qup_ge (- f) 0 ltac:(easy)) as B.
  unfold n in N. autorewrite with real in *. change (two 0) with 1 in *. unfold two. cases; lra.
Qed.

Lemma round_real_close b guard c loose : (0 <= b)%Z -> (real_loses b c = true -> loose = true) ->
  close b loose c (round_real b guard c).
Proof.
  intros Hb L. unfold close. destruct c as [q|f terms]; cbn [real_loses round_real real_value] in *.
  { pose proof (qdown_spec q b Hb). apply abs_le. destruct (qloses q b); [rewrite L by easy|destruct loose]; simpl in *; lra. }
  destruct (factor_bounded f terms _ (Z.le_max_r guard _)) as [G F]. set (g := Z.max _ _) in *.
  destruct terms as [|t terms].
  { unfold qdown. cbn. rewrite Z.mul_0_r, Z.shiftl_0_l. cbn. pose proof (b2z_range loose). apply abs_le. lra. }
  rewrite L by easy. pose proof (approximation_close (b + 2 + g) (t :: terms) ltac:(lia)) as A.
  set (a := approximation _ _) in *. pose proof (qdown_floor (f * a) (b + 1) ltac:(lia)) as D. set (n := qdown _ _) in *.
  assert (2 * down (n + 1) 1 - 1 <= n <= 2 * down (n + 1) 1)%Z as [N%IZR_le N'%IZR_le].
  { unfold down. rewrite Z.shiftr_div_pow2 by easy. change (2 ^ 1)%Z with 2%Z. Z.div_mod_to_equations. lia. }
  rewrite !two_plus in A by lia. rewrite two_plus in D by lia.
  change (two 2) with 4 in A. change (two 1) with 2 in D. autorewrite with real in *.
  pose proof (two_pos b Hb). set (e := roots _ - Q2R a) in A. pose proof (Rabs_pos e).
  assert (E : Rabs (Q2R f * (e * two b)) <= two g * (Rabs e * two b))
    by (apply abs_mul_le; [easy|rewrite Rabs_mult, (Rabs_pos_eq (two b)); lra]).
  rewrite abs_le in *. unfold e in E at 2 3. cbn [b2z]. lra.
Qed.

Lemma same_terms_equal s : forall t, same_terms s t = true -> s = t.
Proof.
  assert (Q : forall p q, same_q p q = true -> p = q)
    by (intros [] [] [?%Z.eqb_eq ?%Z.eqb_eq]%andb_true_iff; simpl in *; congruence).
  induction s as [|[v c] s IH]; intros [|[w d] t]; try easy. now intros [[->%Q ->%Q]%andb_true_iff ->%IH]%andb_true_iff.
Qed.

Lemma round_row_entries b guards r :
  round_row b guards r = map (fun p => (fst p, round_real b (guards (fst p)) (snd p))) r.
Proof.
  unfold round_row. generalize (@nil (Q * Q)) 0%Z. induction r as [|[j [q|f terms]] r IH]; intros known guard; [easy|..];
    cbn [round_from map fst snd round_real]; [now rewrite IH|].
  destruct (_ && _) eqn:E; [apply andb_prop in E as [<-%Z.eqb_eq <-%same_terms_equal]|]; now rewrite IH.
Qed.

Theorem round_layer_rounds guards b n rows biases i : (0 <= b)%Z ->
  rounds b (round_guarded guards b n rows biases) i (rows i) (biases i).
Proof.
  intros Hb. split; [| |easy]; cbn [round_guarded inexact mweight mbias row_at]; unfold memo.
  2: { apply round_real_close; [easy|now intros ->]. }
  rewrite round_row_entries. set (loose := _ || _).
  assert (L : forall p, In p (rows i) -> real_loses b (snd p) = true -> loose = true)
    by (intros; apply orb_true_iff; right; apply existsb_exists; eauto with bool).
  clearbody loose. induction (rows i) as [|p r IH]; constructor; [|apply IH; intros q ?; apply L; now right].
  split; [easy|]. apply round_real_close, L; [easy|now left].
Qed.
