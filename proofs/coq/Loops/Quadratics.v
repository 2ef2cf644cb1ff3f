(** Rational matrices, and upper bounds on the Euclidean norms of their images. *)

From Lip Require Claims.Evaluation.
From Lip Require Export Statements.Contraction Base.Lengths Base.Json.

Definition qmatrix := nat -> nat -> Q.
Definition qtimes (n : nat) (M : qmatrix) (v : vector) : vector := fun i => sum n (fun j => Q2R (M i j) * v j).
Definition qtable (M : table_of_numbers) : qmatrix := fun i j => nth j (nth i M []) 0%Q.

Fixpoint qtotal (n : nat) (f : nat -> Q) : Q := match n with O => 0%Q | S k => Qred (qtotal k f + f k) end.

Lemma qtotal_real n f : Q2R (qtotal n f) = sum n (fun i => Q2R (f i)).
Proof. induction n; cbn [qtotal sum]; autorewrite with real; lra. Qed.

Definition qproduct (h k w : nat) (M N : qmatrix) : qmatrix :=
  memo h (fun i => memo w (fun j => qtotal k (fun l => M i l * N l j)%Q)).

Lemma qproduct_times h k w M N v i : qtimes w (qproduct h k w M N) v i = qtimes k M (qtimes w N v) i.
Proof.
  unfold qtimes, qproduct, memo. erewrite sum_ext by (intros; rewrite qtotal_real; symmetry; apply sum_scale_r).
  rewrite sum_swap. apply sum_ext. intros. one_sum. apply sum_ext. intros. rewrite Q2R_mult. lra.
Qed.

Lemma qtimes_linear n M a b u v w i : (forall j, (j < n)%nat -> w j = a * u j + b * v j) ->
  qtimes n M w i = a * qtimes n M u i + b * qtimes n M v i.
Proof. intros H. unfold qtimes. one_sum. apply sum_ext. intros j ->%H. lra. Qed.

(** The square root if that is rational, and otherwise a little more. *)
Definition qroot (q : Q) : Q :=
  let q := Qred q in Qred (Z.sqrt_up (Z.shiftl (Qnum q * Zpos (Qden q)) (256 + 256)) # Z.to_pos
    (Z.shiftl (Zpos (Qden q)) 256)).

Lemma qroot_above q : 0 <= Q2R (qroot q) /\ Q2R q <= Q2R (qroot q) * Q2R (qroot q).
Proof.
  unfold qroot. rewrite <- (Q2R_red q). generalize (Qred q). clear. intros [p d]. assert (B : (0 <= 256)%Z) by easy.
  revert B. generalize 256%Z. intros k B. rewrite Q2R_red. unfold Q2R. cbn [Qnum Qden].
  rewrite Z2Pos.id by (rewrite Z.shiftl_mul_pow2 by easy; lia).
  destruct (root_above (Z.shiftl (p * Zpos d) (k + k))) as [Sign Large]. set (r := IZR (Z.sqrt_up _)) in *.
  rewrite shiftl_real, ?two_plus, ?mult_IZR in * by lia. pose proof (two_pos k B).
  assert (0 < IZR (Zpos d)) by now apply IZR_lt.
  assert (0 < IZR (Zpos d) * two k) by nra. split; [now apply Rle_mult_inv_pos|].
  apply Rmult_le_reg_r with ((IZR (Zpos d) * two k) * (IZR (Zpos d) * two k)); [nra|]. field_simplify; lra.
Qed.

(** At least the norm of M v, if |v| <= sizes. M has h rows and w columns. *)
Definition greatest_image (h w : nat) (M : qmatrix) (sizes : nat -> Q) : Q :=
  qroot (qtotal w (fun j => qtotal w
    (fun k => Evaluation.qabs (qtotal h (fun i => M i j * M i k)) * (sizes j * sizes k))))%Q.

Lemma greatest_image_bounds h w M sizes s v : 0 <= s -> (forall j, (j < w)%nat -> Rabs (v j) <= s * Q2R (sizes j)) ->
  norm L2 h (qtimes w M v) <= s * Q2R (greatest_image h w M sizes).
Proof.
  intros S Small. unfold greatest_image. set (total := qtotal w _). destruct (qroot_above total) as [? Root].
  apply norm_two_le. split; [nra|]. apply Rle_trans with (s * s * Q2R total); [|nra]. unfold total, qtimes.
  rewrite qtotal_real.
  erewrite sum_ext by (intros; symmetry; apply sum_scale_r). rewrite sum_swap. one_sum. apply sum_le. intros j J%Small.
  erewrite sum_ext by (intros; symmetry; apply sum_scale). rewrite sum_swap, qtotal_real. one_sum. apply sum_le.
  intros k K%Small.
  rewrite !Q2R_mult, Evaluation.qabs_real. set (g := Q2R (qtotal h _)). apply Rle_trans with (g * (v j * v k)).
  - unfold g. rewrite qtotal_real. one_sum. apply sum_le. intros. rewrite Q2R_mult. lra.
  - pose proof (mul_le_abs g _ _ (abs_mul_le _ _ _ _ J K)). lra.
Qed.

Definition qlength (n : nat) (v : nat -> Q) : Q := qroot (qtotal n (fun j => v j * v j)%Q).

Lemma qlength_bounds n v : norm L2 n (fun j => Q2R (v j)) <= Q2R (qlength n v).
Proof.
  apply norm_two_le. split; [apply qroot_above|]. eapply Rle_trans; [|apply qroot_above]. rewrite qtotal_real.
  apply sum_le. intros. rewrite Q2R_mult. lra.
Qed.

Fixpoint qentry (r : row) (j : nat) : Q :=
  match r with [] => 0%Q | (k, q) :: rest => if (k =? j)%nat then Qred (q + qentry rest j) else qentry rest j end.

Lemma qentry_dot n r v : forall first, ascending first n r = true -> dot r v = sum n (fun j => Q2R (qentry r j) * v j).
Proof.
  induction r as [|[k q] r IH]; intros first A; [rewrite sum_zero; [easy|intros; cbn [qentry]; rewrite Q2R_zero; lra]|].
  apply ascending_cons in A as [[_ K] A]. cbn [dot qentry]. rewrite (IH _ A).
  replace (Q2R q * v k) with (sum n (fun j => if (k =? j)%nat then Q2R q * v j else 0)).
  - one_sum. apply sum_ext. intros j _. destruct (k =? j)%nat; autorewrite with real; lra.
  - rewrite (sum_single _ _ k K), Nat.eqb_refl; [easy|]. now intros j _ ->%not_eq_sym%Nat.eqb_neq.
Qed.

(** Whether these sparse rows are the matrix M. *)
Definition rows_are (h w : nat) (rows : list row) (M : qmatrix) : bool :=
  (length rows =? h)%nat &&
  every h (fun i => let r := nth i rows [] in ascending 0 w r && every w (fun j => Qeq_bool (qentry r j) (M i j))).

Lemma rows_are_sound h w rows M : rows_are h w rows M = true ->
  length rows = h /\ forall v i, (i < h)%nat -> apply rows v i = qtimes w M v i.
Proof.
  intros [?%Nat.eqb_eq All]%andb_prop. split; [easy|]. rewrite every_true in All. intros v i [Up Same]%All%andb_prop.
  rewrite every_true in Same. unfold apply. rewrite (qentry_dot _ _ _ _ Up). apply sum_ext.
  now intros j ->%Same%Qeq_bool_eq%Qeq_eqR.
Qed.
