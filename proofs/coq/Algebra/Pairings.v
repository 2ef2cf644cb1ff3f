(** The linear algebra that the layer-by-layer leaf needs. *)

From Lip Require Export Algebra.Psd.

Definition pairing (n : nat) (x y : vector) : R := sum n (fun i => x i * y i).
Definition reals (f : nat -> Z) : vector := fun i => IZR (f i).
Definition act (n : nat) (m : matrix) (x : vector) : vector := fun i => pairing n (reals (m i)) x.
Definition weighed (n : nat) (d : nat -> Z) (x : vector) : R := sum n (fun i => IZR (d i) * x i * x i).

(** Wᵀg, for a sparse W with r rows. *)
Definition pulled (r : nat) (w : nat -> zrow) (g : vector) : vector := fun j => sum r (fun i => g i * IZR (entry (w i) j)).

Definition fits (r c : nat) (w : nat -> zrow) : Prop := forall i, (i < r)%nat -> ascending 0 c (w i) = true.

Definition diagonal (d : nat -> Z) : matrix := fun i j => if (i =? j)%nat then d i else 0%Z.

Lemma pairing_ext n x y u v : (forall i, (i < n)%nat -> x i * y i = u i * v i) -> pairing n x y = pairing n u v.
Proof. apply sum_ext. Qed.

Lemma pairing_swap r c (m : nat -> vector) g y :
  pairing r g (fun i => pairing c (m i) y) = pairing c (fun j => pairing r g (fun i => m i j)) y.
Proof.
  unfold pairing. rewrite (sum_ext _ _ (fun i => sum c (fun j => g i * m i j * y j))), sum_swap.
  - apply sum_ext. intros. now rewrite sum_scale_r.
  - intros. one_sum. apply sum_ext. intros. lra.
Qed.

Lemma pairing_pulled r c w g v : fits r c w -> pairing r g (fun i => rdot (w i) v) = pairing c (pulled r w g) v.
Proof.
  intros F. rewrite <- (pairing_swap r c (fun i j => IZR (entry (w i) j)) g v : _ = pairing c (pulled r w g) v).
  apply pairing_ext. intros i I. now rewrite (rdot_dense c _ v _ (F i I)).
Qed.

Lemma quadratic_act n m x : quadratic n m x = pairing n x (act n m x).
Proof. apply sum_ext. intros. unfold act, pairing, reals. one_sum. apply sum_ext. intros. lra. Qed.

Lemma act_symmetric n m x y : is_symmetric n m -> pairing n x (act n m y) = pairing n y (act n m x).
Proof.
  intros Same. unfold act. rewrite pairing_swap. apply pairing_ext. intros j J. rewrite Rmult_comm. f_equal.
  apply pairing_ext. intros i I. unfold reals. rewrite (Same i j) by easy. lra.
Qed.

Lemma quadratic_difference n m x y : is_symmetric n m ->
  quadratic n m (fun i => x i - y i) = quadratic n m x - 2 * pairing n y (act n m x) + quadratic n m y.
Proof.
  intros Same. pose proof (act_symmetric n m x y Same).
  enough (quadratic n m (fun i => x i - y i)
          = quadratic n m x - pairing n y (act n m x) - pairing n x (act n m y) + quadratic n m y) by lra.
  unfold quadratic, act, pairing, reals. one_sum. apply sum_ext. intros. one_sum. apply sum_ext. intros. lra.
Qed.

Lemma quadratic_ext n m x y : (forall i, (i < n)%nat -> x i = y i) -> quadratic n m x = quadratic n m y.
Proof. intros E. apply sum_ext. intros. apply sum_ext. intros. now rewrite !E. Qed.

Lemma quadratic_minus n m k x : quadratic n (fun i j => m i j - k i j)%Z x = quadratic n m x - quadratic n k x.
Proof. unfold quadratic. one_sum. apply sum_ext. intros. one_sum. apply sum_ext. intros. rewrite minus_IZR. lra. Qed.

Lemma quadratic_shiftl n m e x : (0 <= e)%Z -> quadratic n (fun i j => Z.shiftl (m i j) e) x = two e * quadratic n m x.
Proof.
  intros. unfold quadratic. one_sum. apply sum_ext. intros. one_sum. apply sum_ext. intros. rewrite shiftl_real by easy. lra.
Qed.

Lemma act_diagonal n d x i : (i < n)%nat -> act n (diagonal d) x i = IZR (d i) * x i.
Proof.
  intros I. unfold act, pairing, reals, diagonal. rewrite (sum_single _ _ i I); [now rewrite Nat.eqb_refl|].
  intros j _ ?. destruct (Nat.eqb_spec i j); [congruence|lra].
Qed.

Lemma quadratic_diagonal n d x : quadratic n (diagonal d) x = weighed n d x.
Proof. rewrite quadratic_act. apply sum_ext. intros. rewrite act_diagonal by easy. lra. Qed.

Lemma diagonal_symmetric d i j : diagonal d i j = diagonal d j i.
Proof. unfold diagonal. rewrite Nat.eqb_sym. now destruct (Nat.eqb_spec j i) as [->|]. Qed.

(** The Cauchy-Schwarz inequality, in the form that needs no roots. *)
Lemma cauchy n (x y z : vector) :
  (forall i, (i < n)%nat -> 0 <= x i /\ 0 <= y i /\ z i * z i <= x i * y i) -> sum n z * sum n z <= sum n x * sum n y.
Proof.
  induction n; simpl; intros H; [lra|]. destruct (H n) as (Px & Py & Pz); [lia|].
  assert (Sx : 0 <= sum n x) by (apply sum_nonneg; intros; apply H; lia).
  assert (Sy : 0 <= sum n y) by (apply sum_nonneg; intros; apply H; lia).
  assert (Sz : sum n z * sum n z <= sum n x * sum n y) by auto.
  enough (2 * sum n z * z n <= sum n x * y n + x n * sum n y) by lra.
  apply Rsqr_incr_0_var; [|nra]. pose proof (Rle_0_sqr (sum n x * y n - x n * sum n y)). unfold Rsqr in *.
  enough (sum n z * sum n z * (z n * z n) <= sum n x * sum n y * (x n * y n)) by lra.
  apply Rmult_le_compat; try easy; apply Rle_0_sqr.
Qed.

(** * The product A G Aᵀ, from the rows of A G *)

Definition sandwich (a : nat -> zrow) (carried : matrix) : matrix := fun i k => zdot (a k) (carried i).

Section Sandwich.
  Variables (r c : nat) (a : nat -> zrow) (m carried : matrix).
  Hypotheses (Fits : fits r c a) (Same : is_symmetric c m).
  Hypothesis Carried : forall i l, (i < r)%nat -> (l < c)%nat -> IZR (carried i l) = act c m (reals (entry (a i))) l.

  Lemma sandwich_symmetric : is_symmetric r (sandwich a carried).
  Proof.
    assert (E : forall i k, (i < r)%nat -> (k < r)%nat ->
                IZR (sandwich a carried i k) = pairing c (reals (entry (a k))) (act c m (reals (entry (a i))))).
    { intros i k I K. unfold sandwich. rewrite zdot_real, (rdot_dense c _ _ _ (Fits k K)).
      apply sum_ext. intros. now rewrite Carried. }
    intros i k I K. apply eq_IZR. rewrite !E by easy. now apply act_symmetric.
  Qed.

  Lemma pairing_carried g y : pairing r g (fun i => pairing c (reals (carried i)) y) = pairing c y (act c m (pulled r a g)).
  Proof.
    rewrite act_symmetric, <- pairing_pulled by easy. apply pairing_ext. intros i I. f_equal.
    rewrite (rdot_dense c _ _ _ (Fits i I)). change (sum c _) with (pairing c (reals (entry (a i))) (act c m y)).
    rewrite act_symmetric by easy. apply pairing_ext. intros. unfold reals at 1. rewrite Carried by easy. lra.
  Qed.

  Lemma quadratic_sandwich g : quadratic r (sandwich a carried) g = quadratic c m (pulled r a g).
  Proof.
    rewrite !quadratic_act, <- pairing_carried. apply pairing_ext. intros i I. f_equal.
    transitivity (pairing r g (fun k => rdot (a k) (reals (carried i)))).
    - apply pairing_ext. intros. unfold reals at 1, sandwich. rewrite zdot_real. apply Rmult_comm.
    - rewrite (pairing_pulled r c) by easy. apply pairing_ext. intros. lra.
  Qed.
End Sandwich.

(** * Block matrices *)

Definition blocks (c : nat) (inner cross corner : matrix) : matrix := fun i j =>
  if (i <? c)%nat then if (j <? c)%nat then inner i j else cross (j - c)%nat i
  else if (j <? c)%nat then cross (i - c)%nat j else corner (i - c)%nat (j - c)%nat.

Lemma blocks_symmetric c r inner cross corner :
  is_symmetric c inner -> is_symmetric r corner -> is_symmetric (c + r) (blocks c inner cross corner).
Proof.
  intros A B i j I J. unfold blocks. destruct (Nat.ltb_spec i c), (Nat.ltb_spec j c); auto. apply B; lia.
Qed.

Lemma quadratic_blocks c r inner cross corner x y :
  quadratic (c + r) (blocks c inner cross corner) (fun i => if (i <? c)%nat then x i else y (i - c)%nat)
  = quadratic c inner x + 2 * pairing r y (fun i => pairing c (reals (cross i)) x) + quadratic r corner y.
Proof.
  assert (High : forall i, (c + i <? c)%nat = false /\ (c + i - c = i)%nat) by (split; [apply Nat.ltb_ge|]; lia).
  set (middle := pairing r y _). transitivity ((quadratic c inner x + middle) + (middle + quadratic r corner y)); [|lra].
  unfold quadratic at 1. rewrite sum_split. unfold middle. f_equal.
  - rewrite pairing_swap. unfold quadratic, pairing, blocks, reals. one_sum. apply sum_ext. intros i ->%Nat.ltb_lt.
    rewrite sum_split. f_equal; [apply sum_ext; now intros j ->%Nat.ltb_lt|].
    one_sum. apply sum_ext. intros j _. destruct (High j) as [-> ->]. lra.
  - unfold quadratic, pairing, blocks, reals. one_sum. apply sum_ext. intros i _. destruct (High i) as [-> ->].
    rewrite sum_split. f_equal; one_sum; apply sum_ext; [intros j ->%Nat.ltb_lt; lra|].
    intros j _. now destruct (High j) as [-> ->].
Qed.
