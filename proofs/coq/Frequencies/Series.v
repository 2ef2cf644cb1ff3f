(** Sums over lists, with a notation and the tactics that nested sums need. *)

From Coq Require Export Setoid Morphisms.
From Lip Require Export Algebra.Pairings Algebra.Terms.

Notation "\sum_ ( x <- l ) e" := (sum_of (fun x => e) l) (at level 41, e at level 41, x name, l at level 50).
Notation "\sum_ ( x < n ) e" := (sum_of (fun x => e) (seq 0 n)) (at level 41, e at level 41, x name, n at level 50).

#[export] Instance sum_of_proper {A} : Proper (pointwise_relation A eq ==> eq ==> eq) sum_of.
Proof. intros f g E l ? <-. now apply sum_of_eq. Qed.

Section Sums.
  Context {A : Type}.
  Implicit Types (f g : A -> R) (l : list A).

  Lemma sum_of_times f k l : \sum_(a <- l) f a * k = sum_of f l * k.
  Proof. induction l; simpl; lra. Qed.

  Lemma sum_of_opp f l : \sum_(a <- l) - f a = - sum_of f l.
  Proof. induction l; simpl; lra. Qed.

  Lemma sum_of_less f g l : \sum_(a <- l) (f a - g a) = sum_of f l - sum_of g l.
  Proof. induction l; simpl; lra. Qed.

  Lemma sum_of_const k l : \sum_(a <- l) k = INR (length l) * k.
  Proof. induction l; [simpl; lra|]. cbn [length sum_of]. rewrite S_INR. lra. Qed.

  Lemma sum_of_zero f l : (forall a, In a l -> f a = 0) -> sum_of f l = 0.
  Proof. intros H. rewrite (sum_of_eq _ (fun _ => 0) _ H), sum_of_const. lra. Qed.

  Lemma sum_of_swap {B} l (m : list B) (f : A -> B -> R) :
    \sum_(a <- l) \sum_(b <- m) f a b = \sum_(b <- m) \sum_(a <- l) f a b.
  Proof. induction l as [|a l IH]; simpl; [induction m; simpl; lra|]. rewrite IH. clear. induction m; simpl; lra. Qed.

  Lemma sum_of_flat {B} f (g : B -> list A) m : sum_of f (flat_map g m) = \sum_(b <- m) sum_of f (g b).
  Proof. induction m; simpl; [easy|]. now rewrite sum_of_app, IHm. Qed.

  Lemma sum_of_filter f p l : sum_of f (filter p l) = \sum_(a <- l) (if p a then f a else 0).
  Proof. induction l; simpl; [easy|]. destruct (p a); simpl; lra. Qed.

  Lemma sum_of_nth f d l : \sum_(i < length l) f (nth i l d) = sum_of f l.
  Proof. induction l; [easy|]. cbn [length seq sum_of]. now rewrite <- seq_shift, sum_of_map, <- IHl. Qed.

  Lemma sum_of_below f g l : (forall a, In a l -> Rabs (f a) <= g a) -> Rabs (sum_of f l) <= sum_of g l.
  Proof.
    induction l; simpl; intros H; [cases; lra|]. eapply Rle_trans; [apply Rabs_triang|]. apply Rplus_le_compat; auto.
  Qed.
End Sums.

Lemma in_below i n : In i (seq 0 n) <-> (i < n)%nat.
Proof. rewrite in_seq. lia. Qed.

Lemma sum_of_single n j f : (j < n)%nat -> (forall i, (i < n)%nat -> i <> j -> f i = 0) -> \sum_(i < n) f i = f j.
Proof. rewrite sum_of_seq. apply sum_single. Qed.

Lemma sum_of_split n m f : \sum_(i < (n + m)%nat) f i = \sum_(i < n) f i + \sum_(i < m) f (n + i)%nat.
Proof. rewrite !sum_of_seq. apply sum_split. Qed.

Lemma zsum_of n f : IZR (zsum n f) = \sum_(i < n) IZR (f i).
Proof. now rewrite zsum_real, sum_of_seq. Qed.

(** Gather a linear combination of sums over one list under a single sum. *)
Ltac gathered :=
  repeat (rewrite <- sum_of_scale || rewrite <- sum_of_times || rewrite <- sum_of_opp || rewrite <- sum_of_plus
          || rewrite <- sum_of_less).

(** Compare two such combinations term by term. *)
Tactic Notation "termwise" simple_intropattern(x) simple_intropattern(H) :=
  gathered; (apply sum_of_eq || apply sum_of_le); intros x H.

(** pᵀ M q, for h rows and w columns. *)
Definition between (h w : nat) (m : matrix) (p q : vector) : R := \sum_(a < h) \sum_(b < w) IZR (m a b) * p a * q b.

Definition flipped (m : matrix) : matrix := fun a b => m b a.

(** Like [memo], for a matrix. *)
Definition stored (h w : nat) (m : matrix) : matrix := memo h (fun a => memo w (m a)).

Definition product (h k w : nat) (p q : matrix) : matrix :=
  let known := matmul h k w p q in fun a c => if (c <? w)%nat then known a c else zinner k (p a) (fun b => q b c).

Lemma product_real h k w p q a c : IZR (product h k w p q a c) = \sum_(b < k) IZR (p a b) * IZR (q b c).
Proof.
  unfold product. destruct (Nat.ltb_spec c w); rewrite ?matmul_entry by easy; unfold zinner; rewrite zsum_of;
    termwise b _; apply mult_IZR.
Qed.

Lemma between_flipped h w m p q : between w h (flipped m) q p = between h w m p q.
Proof. unfold between, flipped. rewrite sum_of_swap. termwise a _. termwise b _. lra. Qed.

Lemma between_quadratic n m x : quadratic n m x = between n n m x x.
Proof. unfold between. rewrite sum_of_seq. apply sum_ext. intros. now rewrite sum_of_seq. Qed.

Lemma diagonal_row n d (f : vector) a : (a < n)%nat -> \sum_(b < n) IZR (diagonal d a b) * f b = IZR (d a) * f a.
Proof. rewrite sum_of_seq. apply (act_diagonal n d f). Qed.

Lemma between_diagonal n d p q : between n n (diagonal d) p q = \sum_(a < n) IZR (d a) * p a * q a.
Proof.
  unfold between. termwise a A%in_below. rewrite Rmult_assoc, <- (diagonal_row n d (fun b => p a * q b)) by easy.
  termwise b _. lra.
Qed.
