(** Norms of integer vectors, rounded up, and Hölder's inequality: the counterpart of norms.py. *)

From Lip Require Export Base.Arrays.

Definition dual_kind (kind : norm_kind) : norm_kind := match kind with Linf => L1 | L2 => L2 | L1 => Linf end.

Definition znorm (kind : norm_kind) (n : nat) (f : nat -> Z) : Z :=
  match kind with
  | Linf => zmax n (fun i => Z.abs (f i))
  | L2 => Z.sqrt_up (zsum n (fun i => let v := f i in v * v)%Z)
  | L1 => zsum n (fun i => Z.abs (f i))
  end.

Lemma root_above x : 0 <= IZR (Z.sqrt_up x) /\ IZR x <= IZR (Z.sqrt_up x) * IZR (Z.sqrt_up x).
Proof.
  rewrite <- mult_IZR. split; apply IZR_le; [apply Z.sqrt_up_nonneg|].
  destruct (Z.lt_ge_cases 0 x) as [?%Z.sqrt_up_spec|]; nia.
Qed.

(** [znorm] is the least integer that bounds c times the norm, if f is c times v. *)
Lemma znorm_above kind n f c v : 0 <= c -> (forall i, (i < n)%nat -> Rabs (v i) <= c * Rabs (IZR (f i))) ->
  norm kind n v <= c * IZR (znorm kind n f).
Proof.
  intros C H. destruct kind; cbn [znorm].
  - apply norm_inf_le. split; [apply Rmult_le_pos; auto using IZR_le, zmax_nonneg|]. intros i I.
    pose proof (IZR_le _ _ (zmax_ge n (fun i => Z.abs (f i)) i I)) as M. rewrite abs_IZR in M. specialize (H i I). nra.
  - set (s := zsum _ _). destruct (root_above s). apply norm_two_le. split; [nra|].
    apply Rle_trans with (c * c * IZR s); [|nra]. unfold s. rewrite zsum_real. one_sum. apply sum_le. intros i I%H.
    rewrite mult_IZR. revert I. cases; nra.
  - rewrite zsum_real. simpl. one_sum. apply sum_le. intros. rewrite abs_IZR. auto.
Qed.

Lemma znorm_below kind n f c v r : 0 <= c -> (forall i, (i < n)%nat -> Rabs (IZR (f i)) <= c * Rabs (v i)) ->
  c * norm kind n v <= IZR r -> (znorm kind n f <= r)%Z.
Proof.
  intros C H B. pose proof (norm_nonneg kind n v). assert (R : (0 <= r)%Z) by (apply le_IZR; nra).
  destruct kind; cbn [znorm].
  - enough (G : forall m, (m <= n)%nat -> (zmax m (fun i => Z.abs (f i)) <= r)%Z) by auto.
    induction m; intros M; [easy|]. apply Z.max_lub; [apply IHm; lia|]. apply le_IZR. rewrite abs_IZR.
    specialize (H m M). pose proof (norm_entry Linf n v m M). nra.
  - rewrite <- (Z.sqrt_up_square r R). apply Z.sqrt_up_le_mono, le_IZR. rewrite mult_IZR, zsum_real.
    destruct (proj1 (norm_two_le n v _) (Rle_refl _)). assert (0 <= c * norm L2 n v) by nra.
    apply Rle_trans with (c * c * sum n (fun i => v i * v i)); [|nra]. one_sum. apply sum_le. intros i I%H.
    rewrite mult_IZR. revert I. cases; nra.
  - apply le_IZR. eapply Rle_trans; [|apply B]. rewrite zsum_real. simpl. one_sum. apply sum_le. intros.
    rewrite abs_IZR. auto.
Qed.

Lemma norm_ext kind n x y : (forall i, (i < n)%nat -> x i = y i) -> norm kind n x = norm kind n y.
Proof.
  intros E. destruct kind; cbn [norm]; [|f_equal|]; try (apply sum_ext; now intros i ->%E).
  induction n; simpl; [easy|]. rewrite IHn, E; auto.
Qed.

Lemma hoelder kind n x y : sum n (fun i => x i * y i) <= norm (dual_kind kind) n x * norm kind n y.
Proof.
  assert (One : forall x y, sum n (fun i => x i * y i) <= norm L1 n x * norm Linf n y).
  { intros. cbn [norm]. one_sum. apply sum_le. intros i I. apply mul_le_abs, (norm_entry Linf n _ i I). }
  destruct kind; cbn [dual_kind]; [apply One| |rewrite Rmult_comm, (sum_ext n _ (fun i => y i * x i)); auto with real].
  destruct (proj1 (norm_two_le n x _) (Rle_refl _)) as [A X], (proj1 (norm_two_le n y _) (Rle_refl _)) as [B Y].
  pose proof (norm_entry L2 n x) as Ex. pose proof (norm_entry L2 n y) as Ey.
  set (a := norm L2 n x) in *. set (b := norm L2 n y) in *. clearbody a b. destruct (Rlt_dec 0 (a * b)).
  - enough (2 * (a * b) * sum n (fun i => x i * y i)
            <= b * b * sum n (fun i => x i * x i) + a * a * sum n (fun i => y i * y i)).
    { apply (Rmult_le_compat_l (b * b)) in X; [|nra]. apply (Rmult_le_compat_l (a * a)) in Y; nra. }
    one_sum. apply sum_le. intros i _. pose proof (Rle_0_sqr (b * x i - a * y i)). unfold Rsqr in *. lra.
  - apply Rle_trans with (sum n (fun _ => 0)); [|rewrite sum_zero; intros; nra]. apply sum_le. intros i I.
    pose proof (abs_mul_le _ _ _ _ (Ex i I) (Ey i I)) as M%abs_le. lra.
Qed.

Lemma norm_triangle kind n x y z : (forall i, (i < n)%nat -> z i = x i + y i) ->
  norm kind n z <= norm kind n x + norm kind n y.
Proof.
  intros E. pose proof (norm_nonneg kind n x). pose proof (norm_nonneg kind n y). destruct kind.
  - apply norm_inf_le. split; [lra|]. intros i I. rewrite (E i I).
    pose proof (norm_entry Linf n x i I). pose proof (norm_entry Linf n y i I). pose proof (Rabs_triang (x i) (y i)).
    lra.
  - apply norm_two_le. split; [lra|]. pose proof (hoelder L2 n x y) as C. cbn [dual_kind] in C.
    destruct (proj1 (norm_two_le n x _) (Rle_refl _)), (proj1 (norm_two_le n y _) (Rle_refl _)).
    enough (sum n (fun i => z i * z i)
            = sum n (fun i => x i * x i) + 2 * sum n (fun i => x i * y i) + sum n (fun i => y i * y i)) by lra.
    one_sum. apply sum_ext. intros i ->%E. lra.
  - simpl. one_sum. apply sum_le. intros i ->%E. apply Rabs_triang.
Qed.
