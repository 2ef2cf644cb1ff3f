(** Exact products of rational matrices and vectors, over common denominators. *)

From Lip Require Export Base.Matrices.

Definition common (qs : list Q) : Z := fold_right (fun q d => Z.lcm (Zpos (Qden q)) d) 1%Z qs.
Definition over (d : Z) (q : Q) : Z := (Qnum q * (d / Zpos (Qden q)))%Z.
Definition divide (q : Q) (d : Z) : Q := Qred (Qnum q # (Qden q * Z.to_pos d)).

Definition integral (d : Z) (r : row) : zrow := map (fun p => (fst p, over d (snd p))) r.

(** The rows times the vector v. *)
Definition exact_apply (rows : list row) (v : list Q) : list Q :=
  let e := common v in
  let scaled := of_list 0%Z (map (over e) v) in
  map (fun r => let d := common (map snd r) in divide (inject_Z (zdot (integral d r) scaled)) (d * e)) rows.

(** The vector c times the matrix with m rows and n columns. *)
Definition exact_combination (n m : nat) (c : nat -> Q) (rows : nat -> row) : nat -> Q :=
  let used := memo m (fun i => if (Qnum (c i) =? 0)%Z then [] else rows i) in
  let d := memo m (fun i => common (map snd (used i))) in
  let c := memo m (fun i => divide (c i) (d i)) in
  let e := common (map c (seq 0 m)) in
  let sums := combination n m (fun i => over e (c i)) (fun i => integral (d i) (used i)) in
  memo n (fun j => divide (inject_Z (sums j)) e).

Lemma common_pos qs : (0 < common qs)%Z.
Proof.
  induction qs as [|q qs]; [easy|]. cbn [common fold_right]. fold (common qs).
  pose proof (Z.lcm_nonneg (Zpos (Qden q)) (common qs)). pose proof (Z.lcm_eq_0 (Zpos (Qden q)) (common qs)). lia.
Qed.

Lemma over_common qs q : In q qs -> IZR (over (common qs) q) = Q2R q * IZR (common qs).
Proof.
  intros H. assert (Zpos (Qden q) | common qs)%Z as [k ->].
  { induction qs; [easy|]. destruct H as [->|H]; [apply Z.divide_lcm_l|].
    eapply Z.divide_trans; [now apply IHqs|apply Z.divide_lcm_r]. }
  unfold over, Q2R. rewrite Z.div_mul, !mult_IZR by easy. field. now apply not_0_IZR.
Qed.

Lemma divide_real q d : (0 < d)%Z -> Q2R (divide q d) = Q2R q / IZR d.
Proof.
  intros. unfold divide. rewrite Q2R_red. unfold Q2R. cbn [Qnum Qden].
  rewrite Pos2Z.inj_mul, Z2Pos.id, mult_IZR by easy.
  field. split; apply not_0_IZR; lia.
Qed.

Lemma integral_real r v : rdot (integral (common (map snd r)) r) v = dot r v * IZR (common (map snd r)).
Proof.
  generalize (incl_refl r). generalize r at 1 4 5. intros part. induction part as [|[j q] part IH]; simpl; [lra|].
  intros [I ?]%incl_cons_inv. rewrite IH, over_common; [lra|apply (in_map snd _ _ I)|easy].
Qed.

Definition reals (v : list Q) : vector := fun i => Q2R (nth i v 0%Q).

Lemma nth_mapped {A B} (f : A -> B) l i a b : (i < length l)%nat -> nth i (map f l) b = f (nth i l a).
Proof. intros. rewrite (nth_indep _ b (f a)) by now rewrite map_length. apply map_nth. Qed.

Lemma exact_apply_real rows v : reals (exact_apply rows v) = apply rows (reals v).
Proof.
  extensionality i. unfold reals at 1, exact_apply, apply. destruct (Nat.lt_ge_cases i (length rows)).
  2: { rewrite !nth_overflow by now rewrite ?map_length. apply Q2R_zero. }
  rewrite (nth_mapped _ rows i []) by easy. set (r := nth i rows []).
  pose proof (common_pos v) as He. pose proof (common_pos (map snd r)) as Hd.
  rewrite divide_real, Q2R_inject, zdot_real, integral_real, mult_IZR by lia.
  rewrite (dot_ext r _ (fun j => IZR (common v) * reals v j)), dot_scale; [field; split; apply not_0_IZR; lia|].
  intros [j q] _. unfold of_list, reals. simpl. destruct (Nat.lt_ge_cases j (length v)).
  - rewrite (nth_mapped _ v j 0%Q), over_common by auto using nth_In. lra.
  - rewrite !nth_overflow, Q2R_zero by now rewrite ?map_length. lra.
Qed.

Lemma exact_combination_real n m c rows v : (forall i, (i < m)%nat -> ascending 0 n (rows i) = true) ->
  sum n (fun j => Q2R (exact_combination n m c rows j) * v j) = sum m (fun i => Q2R (c i) * dot (rows i) v).
Proof.
  intros A. unfold exact_combination, memo. set (e := common (map _ (seq 0 m))).
  assert (He : (0 < e)%Z) by apply common_pos. pose proof (IZR_lt _ _ He).
  set (sums := combination _ _ _ _).
  transitivity (sum n (fun j => IZR (sums j) * v j) * / IZR e).
  { one_sum. apply sum_ext. intros. rewrite divide_real, Q2R_inject by easy. lra. }
  unfold sums. rewrite combination_real.
  2: { intros i Hi. unfold integral. rewrite ascending_map. destruct (_ =? _)%Z; auto. }
  one_sum. apply sum_ext. intros i Hi. set (r := if (Qnum (c i) =? 0)%Z then [] else rows i).
  pose proof (common_pos (map snd r)) as Hd. pose proof (IZR_lt _ _ Hd).
  unfold e at 1. rewrite over_common by (apply in_map_iff; exists i; rewrite in_seq; split; [easy|lia]).
  fold e. rewrite divide_real by easy.
  rewrite integral_real. transitivity (Q2R (c i) * dot r v); [field; lra|].
  unfold r, Q2R. destruct (Z.eqb_spec (Qnum (c i)) 0) as [->|]; lra.
Qed.

Definition qmax (p q : Q) : Q := if Qle_bool p q then q else p.
Definition qmin (p q : Q) : Q := if Qle_bool p q then p else q.

Lemma qmax_real p q : Q2R (qmax p q) = Rmax (Q2R p) (Q2R q).
Proof. unfold qmax. destruct (qle_spec p q); cases; lra. Qed.
