(** Finite sums and norms of reals. *)

From Coq Require Export Bool Lia Lra Psatz ZArith FunctionalExtensionality.
From Lip Require Export Statement.

(** Replace each absolute value, maximum and minimum by its two cases. *)
Ltac cases :=
  unfold Rmax, Rmin in *; repeat destruct (Rle_dec _ _); unfold Rabs in *; repeat destruct (Rcase_abs _).

Lemma abs_le x b : Rabs x <= b <-> - b <= x <= b.
Proof. cases; lra. Qed.

Lemma mul_le_abs c x b : Rabs x <= b -> c * x <= Rabs c * b.
Proof. cases; nra. Qed.

Lemma abs_mul_le x y a b : Rabs x <= a -> Rabs y <= b -> Rabs (x * y) <= a * b.
Proof. intros. rewrite Rabs_mult. apply Rmult_le_compat; auto using Rabs_pos. Qed.

Lemma sum_ext n f g : (forall i, (i < n)%nat -> f i = g i) -> sum n f = sum n g.
Proof. induction n; simpl; intros H; [easy|]. rewrite IHn, H; auto. Qed.

Lemma sum_le n f g : (forall i, (i < n)%nat -> f i <= g i) -> sum n f <= sum n g.
Proof. induction n; simpl; intros H; [lra|]. apply Rplus_le_compat; auto. Qed.

Lemma sum_zero n f : (forall i, (i < n)%nat -> f i = 0) -> sum n f = 0.
Proof. induction n; simpl; intros H; [easy|]. rewrite IHn, H; auto; lra. Qed.

Lemma sum_nonneg n f : (forall i, (i < n)%nat -> 0 <= f i) -> 0 <= sum n f.
Proof. intros. rewrite <- (sum_zero n (fun _ => 0)) at 1 by easy. now apply sum_le. Qed.

Lemma sum_plus n f g : sum n (fun i => f i + g i) = sum n f + sum n g.
Proof. induction n; simpl; lra. Qed.

Lemma sum_minus n f g : sum n (fun i => f i - g i) = sum n f - sum n g.
Proof. induction n; simpl; lra. Qed.

Lemma sum_opp n f : sum n (fun i => - f i) = - sum n f.
Proof. induction n; simpl; lra. Qed.

Lemma sum_scale n c f : sum n (fun i => c * f i) = c * sum n f.
Proof. induction n; simpl; [|rewrite IHn]; lra. Qed.

Lemma sum_scale_r n c f : sum n (fun i => f i * c) = sum n f * c.
Proof. induction n; simpl; [|rewrite IHn]; lra. Qed.

Lemma sum_const n c : sum n (fun _ => c) = INR n * c.
Proof. induction n; [simpl; lra|]. rewrite S_INR. simpl. lra. Qed.

Lemma sum_swap n m (f : nat -> nat -> R) :
  sum n (fun i => sum m (fun j => f i j)) = sum m (fun j => sum n (fun i => f i j)).
Proof. induction n; simpl; [now rewrite sum_zero|]. now rewrite sum_plus, IHn. Qed.

Lemma sum_abs n f : Rabs (sum n f) <= sum n (fun i => Rabs (f i)).
Proof. induction n; simpl; cases; lra. Qed.

Lemma sum_abs_le n f g : (forall i, (i < n)%nat -> Rabs (f i) <= g i) -> Rabs (sum n f) <= sum n g.
Proof. intros. eapply Rle_trans; [apply sum_abs|now apply sum_le]. Qed.

Lemma sum_single n f j : (j < n)%nat -> (forall i, (i < n)%nat -> i <> j -> f i = 0) -> sum n f = f j.
Proof.
  induction n; simpl; intros Hj H; [lia|]. destruct (Nat.eq_dec j n) as [->|].
  - rewrite sum_zero; [lra|]. intros; apply H; lia.
  - rewrite IHn, (H n); auto; lia || lra.
Qed.

Lemma sum_prefix m n f : (m <= n)%nat -> (forall i, (i < n)%nat -> 0 <= f i) -> sum m f <= sum n f.
Proof.
  induction 1 as [|n _ IH]; simpl; intros H; [lra|]. assert (0 <= f n) by auto. enough (sum m f <= sum n f) by lra.
  auto.
Qed.

Lemma sum_term n f j : (j < n)%nat -> (forall i, (i < n)%nat -> 0 <= f i) -> f j <= sum n f.
Proof.
  intros Hj H. pose proof (sum_prefix (S j) n f Hj H). simpl in *.
  enough (0 <= sum j f) by lra. apply sum_nonneg. intros; apply H; lia.
Qed.

Lemma sum_split n m f : sum (n + m) f = sum n f + sum m (fun i => f (n + i)%nat).
Proof. induction m; [rewrite Nat.add_0_r|rewrite Nat.add_succ_r]; simpl; lra. Qed.

Lemma squares_nonneg n x : 0 <= sum n (fun i => x i * x i).
Proof. apply sum_nonneg. intros; nra. Qed.

Lemma magnitudes_nonneg n x : 0 <= sum n (fun i => Rabs (x i)).
Proof. apply sum_nonneg. intros; apply Rabs_pos. Qed.

(** Gather a linear combination of sums over one range under a single sum. *)
Ltac one_sum :=
  repeat (rewrite <- sum_scale || rewrite <- sum_scale_r || rewrite <- sum_opp || rewrite <- sum_plus
          || rewrite <- sum_minus).

Lemma greatest_le n x b : greatest n x <= b <-> 0 <= b /\ forall i, (i < n)%nat -> x i <= b.
Proof.
  induction n; simpl; [intuition lia|]. split.
  - intros H. destruct IHn as [[Hb IH] _]; [cases; lra|]. split; [easy|]. intros i Hi.
    destruct (Nat.eq_dec i n) as [->|]; [cases; lra|apply IH; lia].
  - intros [Hb H]. apply Rmax_lub; [apply IHn|]; auto.
Qed.

Lemma sqrt_le_iff s b : 0 <= s -> sqrt s <= b <-> 0 <= b /\ s <= b * b.
Proof. intros H. pose proof (sqrt_pos s). pose proof (sqrt_sqrt s H). split; [split|intros []]; nra. Qed.

Lemma norm_inf_le n x b : norm Linf n x <= b <-> 0 <= b /\ forall i, (i < n)%nat -> Rabs (x i) <= b.
Proof. apply greatest_le. Qed.

Lemma norm_two_le n x b : norm L2 n x <= b <-> 0 <= b /\ sum n (fun i => x i * x i) <= b * b.
Proof. apply sqrt_le_iff, squares_nonneg. Qed.

Lemma norm_nonneg kind n x : 0 <= norm kind n x.
Proof. destruct kind; [now apply (norm_inf_le n x), Rle_refl|apply sqrt_pos|apply magnitudes_nonneg]. Qed.

Lemma norm_entry kind n x i : (i < n)%nat -> Rabs (x i) <= norm kind n x.
Proof.
  intros Hi. destruct kind.
  - now apply (norm_inf_le n x (norm Linf n x)); [apply Rle_refl|].
  - destruct (proj1 (norm_two_le n x _) (Rle_refl _)).
    assert (x i * x i <= sum n (fun i => x i * x i)) by (apply (sum_term n (fun i => x i * x i)); intros; [easy|nra]).
    cases; nra.
  - apply (sum_term n (fun i => Rabs (x i))); auto using Rabs_pos.
Qed.

Lemma norm_inf_two n x : norm Linf n x <= norm L2 n x.
Proof. apply norm_inf_le. auto using norm_nonneg, norm_entry. Qed.

Lemma norm_two_one n x : norm L2 n x <= norm L1 n x.
Proof.
  apply norm_two_le. split; [apply norm_nonneg|]. simpl. induction n; simpl; [lra|].
  pose proof (magnitudes_nonneg n x). cases; nra.
Qed.
