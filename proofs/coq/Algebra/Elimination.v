(** Semidefiniteness by fraction-free elimination (Bareiss).

    With the pivot p > 0 and its row r, p·(xᵀMx) = (p x₀ + r·x)² + xᵀ(p M' - r rᵀ)x. *)

From Coq Require Import List ZArith Reals Lra Lia.
From Lip Require Import Algebra.Triangles.
Import ListNotations.
Open Scope R_scope.

(** p m - r rᵀ *)
Fixpoint schur (p : Z) (r : list Z) (m : triangle) : triangle :=
  match m with
  | [] => []
  | row :: m => add_rows (scale_row p row) (scale_row (- hd 0%Z r) r) :: schur p (tl r) m
  end.

(** The division is always exact. Testing that is shorter than proving it. *)
Definition divided (k : Z) (m : triangle) : triangle :=
  let small := map (map (fun c => c / k)%Z) m in
  if list_eq_dec (list_eq_dec Z.eq_dec) (map (scale_row k) small) m then small else m.

Fixpoint eliminate (order : nat) (previous : Z) (m : triangle) : bool :=
  match order, m with
  | _, [] => true
  | O, _ => false
  | S order, row :: m =>
      let p := hd 0%Z row in
      if (0 <? p)%Z then eliminate order p (divided previous (schur p (tl row) m))
      else forallb is_zero row && eliminate order previous m
  end.

Definition eliminates (m : triangle) : bool := eliminate (length m) 1 m.

Lemma quad_schur p r m x :
  length x = length m -> quad (schur p r m) x = IZR p * quad m x - inner r x * inner r x.
Proof.
  revert r x; induction m as [|row m IH]; intros r [|v x] L; try easy.
  - rewrite inner_nil. simpl. lra.
  - cbn [schur]. rewrite !quad_cons, !inner_plus, !inner_times, IH, opp_IZR by (simpl in L; lia).
    rewrite !(inner_cons r), inner_nil. ring.
Qed.

Lemma schur_length p r m : length (schur p r m) = length m.
Proof. revert r; induction m; simpl; auto. Qed.

Lemma divided_sound k m : (0 < k)%Z -> semidefinite (divided k m) -> semidefinite m.
Proof.
  unfold divided. intros K%IZR_lt P. destruct list_eq_dec as [E|]; [|easy].
  intros x L. rewrite <- E, quad_times. apply Rmult_le_pos; [lra|].
  apply P. now rewrite map_length.
Qed.

Lemma eliminate_sound order previous m :
  (0 < previous)%Z -> eliminate order previous m = true -> semidefinite m.
Proof.
  revert previous m; induction order as [|order IH]; intros previous [|row m] K H [|v x] L;
    try easy; try (simpl; lra).
  assert (N : length x = length m) by (simpl in L; lia).
  cbn [eliminate] in H. destruct (Z.ltb_spec 0 (hd 0%Z row)) as [P|_].
  - apply IH, divided_sound in H; try easy. specialize (H x).
    rewrite schur_length, quad_schur in H by easy. specialize (H N). apply IZR_lt in P. simpl.
    pose proof (Rle_0_sqr (IZR (hd 0%Z row) * v + inner (tl row) x)). unfold Rsqr in *.
    apply Rmult_le_reg_l with (1 := P). lra.
  - apply andb_prop in H as [Z H]. rewrite quad_cons, !inner_zeros by easy.
    specialize (IH _ _ K H x N). lra.
Qed.

Theorem eliminates_sound m : eliminates m = true -> semidefinite m.
Proof. now apply eliminate_sound. Qed.
