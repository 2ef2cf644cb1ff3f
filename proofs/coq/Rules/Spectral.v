(** An upper bound on the spectral norm of an integer matrix, by repeated squaring: zonotope.py's `_spectral`. *)

From Lip Require Export Base.Arrays.

Definition table {A} (m n : nat) (f : nat -> nat -> A) : nat -> nat -> A := memo m (fun i => memo n (f i)).

Fixpoint squaring (steps m n : nat) (M : nat -> nat -> Z) : Z :=
  let square := table m m (fun i j => zsum n (fun k => M i k * M j k)%Z) in
  Z.sqrt_up match steps with
  | O => zmax m (fun i => zsum m (fun j => Z.abs (square i j)))
  | S steps =>
      let shift := Z.max 0 (Z.log2 (zmax m (fun i => zmax m (fun j => Z.abs (square i j)))) - 25) in
      let coarse := table m m (fun i j => down (square i j) shift) in
      Z.shiftl (squaring steps m m coarse + b2z (0 <? shift)%Z * Z.of_nat m) shift
  end.

Definition spectral (m n : nat) (M : nat -> nat -> Z) : Z :=
  if (n <? m)%nat then squaring 12 n m (table n m (fun i j => M j i)) else squaring 12 m n (table m n M).

Definition squares (n : nat) (x : vector) : R := sum n (fun i => x i * x i).

Lemma norm_squared n x : norm L2 n x * norm L2 n x = squares n x.
Proof. apply sqrt_sqrt, squares_nonneg. Qed.

Lemma cauchy_schwarz n x y : sum n (fun i => x i * y i) <= norm L2 n x * norm L2 n y.
Proof.
  pose proof (norm_nonneg L2 n x). pose proof (norm_nonneg L2 n y).
  destruct (Req_dec (norm L2 n x * norm L2 n y) 0) as [Z|].
  - rewrite sum_zero; [lra|]. intros i Hi.
    pose proof (abs_mul_le _ _ _ _ (norm_entry L2 n x i Hi) (norm_entry L2 n y i Hi)) as B.
    apply abs_le in B. lra.
  - pose proof (norm_squared n x) as X. pose proof (norm_squared n y) as Y. set (a := norm L2 n x) in *.
    set (b := norm L2 n y) in *.
    assert (B : 2 * (a * b) * sum n (fun i => x i * y i) <= b * b * squares n x + a * a * squares n y).
    { unfold squares. one_sum. apply sum_le. intros i _. pose proof (Rle_0_sqr (b * x i - a * y i)). unfold Rsqr in *.
      lra. }
    rewrite <- X, <- Y in B. assert (0 < a * b) by nra. nra.
Qed.

Lemma sqrt_up_spec x : 0 <= IZR (Z.sqrt_up x) /\ IZR x <= IZR (Z.sqrt_up x) * IZR (Z.sqrt_up x).
Proof.
  rewrite <- mult_IZR. split; apply IZR_le; [apply Z.sqrt_up_nonneg|].
  destruct (Z.lt_ge_cases 0 x) as [?%Z.sqrt_up_spec|]; nia.
Qed.

Definition bilinear (m n : nat) (M : nat -> vector) (x y : vector) : R :=
  sum m (fun i => sum n (fun j => x i * M i j * y j)).

(** The spectral norm of M is at most b. *)
Definition stretches (m n : nat) (M : nat -> vector) (b : R) : Prop :=
  forall x y, 2 * bilinear m n M x y <= b * (squares m x + squares n y).

Lemma stretches_transpose m n M b : stretches n m (fun i j => M j i) b -> stretches m n M b.
Proof.
  intros H x y. specialize (H y x). replace (bilinear m n M x y) with (bilinear n m (fun i j => M j i) y x); [lra|].
  unfold bilinear. rewrite sum_swap. do 2 (apply sum_ext; intros). lra.
Qed.

Lemma stretches_sum m n A B M a b c : 0 <= c ->
  (forall i j, (i < m)%nat -> (j < n)%nat -> M i j = c * (A i j + B i j)) ->
  stretches m n A a -> stretches m n B b -> stretches m n M ((a + b) * c).
Proof.
  intros Hc E HA HB x y. specialize (HA x y). specialize (HB x y).
  replace (bilinear m n M x y) with (c * (bilinear m n A x y + bilinear m n B x y)); [nra|].
  unfold bilinear. do 2 (one_sum; apply sum_ext; intros). rewrite E by easy. lra.
Qed.

Lemma stretches_dominated m n A M b : (forall i j, (i < m)%nat -> (j < n)%nat -> Rabs (M i j) <= A i j) ->
  stretches m n A b -> stretches m n M b.
Proof.
  intros D H x y. specialize (H (fun i => Rabs (x i)) (fun j => Rabs (y j))).
  assert (S : forall k v, squares k (fun i => Rabs (v i)) = squares k v) by (intros; apply sum_ext; intros; cases; lra).
  rewrite !S in H. eapply Rle_trans; [|apply H]. apply Rmult_le_compat_l; [lra|]. do 2 (apply sum_le; intros).
  eapply Rle_trans; [apply Rle_abs|]. repeat apply abs_mul_le; auto using Rle_refl.
Qed.

Lemma stretches_rows m M b : (forall i j, M i j = M j i) ->
  (forall i, (i < m)%nat -> sum m (fun j => Rabs (M i j)) <= b) ->
  stretches m m M b.
Proof.
  intros Sym H x y. set (part v := sum m (fun i => sum m (fun j => Rabs (M i j) * (v i * v i)))).
  assert (B : forall v, part v <= b * squares m v).
  { intros v. unfold squares. rewrite <- sum_scale. apply sum_le. intros i ?%H. rewrite sum_scale_r. nra. }
  pose proof (B x). pose proof (B y). enough (2 * bilinear m m M x y <= part x + part y) by lra.
  unfold part at 2. rewrite sum_swap. unfold part, bilinear. do 2 (one_sum; apply sum_le; intros).
  rewrite (Sym i0 i). pose proof (Rle_0_sqr (x i - y i0)). pose proof (Rle_0_sqr (x i + y i0)). unfold Rsqr in *.
  cases; nra.
Qed.

Lemma stretches_root m n M c b : 0 <= b -> c <= b * b ->
  stretches m m (fun i j => sum n (fun k => M i k * M j k)) c -> stretches m n M b.
Proof.
  intros Hb Hc H x y. specialize (H x x). set (v k := sum m (fun i => x i * M i k)).
  replace (bilinear m m _ x x) with (squares n v) in H.
  2: { unfold squares, bilinear, v. rewrite (sum_ext n _ _ (fun k _ => eq_sym (sum_scale_r m _ _))), sum_swap.
       apply sum_ext. intros i _. rewrite (sum_ext n _ _ (fun k _ => eq_sym (sum_scale m _ _))), sum_swap.
       apply sum_ext. intros j _. one_sum. apply sum_ext. intros; lra. }
  replace (bilinear m n M x y) with (sum n (fun k => v k * y k)).
  2: { unfold bilinear. rewrite sum_swap. apply sum_ext. intros. unfold v. now rewrite sum_scale_r. }
  pose proof (cauchy_schwarz n v y). pose proof (norm_nonneg L2 m x). pose proof (norm_nonneg L2 n y).
  pose proof (squares_nonneg m x : 0 <= squares m x).
  assert (norm L2 n v <= b * norm L2 m x).
  { apply norm_two_le. split; [nra|]. fold (squares n v). pose proof (norm_squared m x). nra. }
  rewrite <- !norm_squared. pose proof (Rle_0_sqr (norm L2 m x - norm L2 n y)). unfold Rsqr in *. nra.
Qed.

Lemma squaring_bounds steps : forall m n M, stretches m n (fun i j => IZR (M i j)) (IZR (squaring steps m n M)).
Proof.
  induction steps; intros m n M; cbn [squaring]; unfold table, memo; (eapply stretches_root; [apply sqrt_up_spec..|]).
  - apply stretches_rows; [intros; apply sum_ext; intros; lra|]. intros i Hi.
    eapply Rle_trans; [|apply IZR_le, zmax_ge, Hi]. rewrite zsum_real. apply sum_le. intros j _.
    rewrite abs_IZR, zsum_real. right. f_equal. apply sum_ext. intros. now rewrite mult_IZR.
  - set (shift := Z.max 0 _). assert (Hs : (0 <= shift)%Z) by lia. pose proof (two_pos _ Hs).
    set (square i j := zsum n (fun k => M i k * M j k)%Z). autorewrite with real.
    eapply (stretches_sum m m _ (fun i j => IZR (square i j) / two shift - IZR (down (square i j) shift)));
      [lra| |apply IHsteps|].
    + intros i j _ _. cbv beta. fold (square i j). field_simplify; [|lra]. unfold square. rewrite zsum_real.
      apply sum_ext. intros. now rewrite mult_IZR.
    + apply stretches_dominated with (fun _ _ => IZR (b2z (0 <? shift)%Z)).
      * intros i j _ _. pose proof (down_spec (square i j) _ Hs). pose proof (b2z_range (loses (square i j) shift)).
        assert (IZR (square i j) / two shift * two shift = IZR (square i j)) by (field; lra).
        apply abs_le. destruct (Z.ltb_spec 0 shift); simpl; [split; nra|].
        replace shift with 0%Z by lia. unfold down, two. rewrite Z.shiftr_0_r. simpl. lra.
      * apply stretches_rows; [easy|]. intros _ _. rewrite sum_const, INR_IZR_INZ, Rabs_pos_eq by apply b2z_range. lra.
Qed.

Theorem spectral_bounds m n M : stretches m n (fun i j => IZR (M i j)) (IZR (spectral m n M)).
Proof. unfold spectral. destruct (n <? m)%nat; [apply stretches_transpose|]; apply squaring_bounds. Qed.

Lemma spectral_nonneg m n M : 0 <= IZR (spectral m n M).
Proof. unfold spectral. generalize 12%nat. intros []; destruct (n <? m)%nat; apply sqrt_up_spec. Qed.

Lemma stretches_norm m n M b t : stretches m n M b -> 0 <= b -> norm L2 n t <= 1 ->
  norm L2 m (fun i => sum n (fun j => M i j * t j)) <= b.
Proof.
  intros H Hb [_ Ht]%norm_two_le. set (v i := sum n _). pose proof (norm_squared m v) as V. set (a := norm L2 m v) in *.
  destruct (Req_dec a 0); [lra|]. specialize (H (fun i => / a * v i) t).
  replace (bilinear _ _ _ _ _) with (/ a * squares m v) in H.
  2: { unfold squares, bilinear. one_sum. apply sum_ext. intros i _. unfold v at 2. one_sum. apply sum_ext.
  intros; lra. }
  replace (squares m (fun i => / a * v i)) with (/ a * / a * squares m v) in H
    by (unfold squares; one_sum; apply sum_ext; intros; lra).
  rewrite <- V in H. replace (/ a * (a * a)) with a in H by now field.
  replace (/ a * / a * (a * a)) with 1 in H by now field.
  fold (squares n t) in Ht. nra.
Qed.
