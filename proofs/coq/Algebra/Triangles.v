(** Symmetric integer matrices and their quadratic forms.

    A matrix is kept as a triangle: row k starts on the diagonal. A list that ends early goes on
    with zeros, so that no lemma needs to know a shape. *)

From Coq Require Import List ZArith Reals Lra Lia.
Import ListNotations.
Open Scope R_scope.

Definition triangle := list (list Z).

Fixpoint inner (a : list Z) (x : list R) : R :=
  match a, x with
  | c :: a, v :: x => IZR c * v + inner a x
  | _, _ => 0
  end.

Fixpoint quad (m : triangle) (x : list R) : R :=
  match m, x with
  | row :: m, v :: x => IZR (hd 0%Z row) * v * v + 2 * v * inner (tl row) x + quad m x
  | _, _ => 0
  end.

Fixpoint squares (x : list R) : R :=
  match x with [] => 0 | v :: x => v * v + squares x end.

Definition semidefinite (m : triangle) := forall x, length x = length m -> 0 <= quad m x.

Definition is_zero (n : Z) : bool := (n =? 0)%Z.

Fixpoint add_rows (a b : list Z) : list Z :=
  match a, b with
  | c :: a, d :: b => (c + d)%Z :: add_rows a b
  | [], _ => b
  | _, [] => a
  end.

Definition scale_row (k : Z) (a : list Z) : list Z := map (Z.mul k) a.

Lemma squares_positive x : 0 <= squares x.
Proof. induction x; simpl; nra. Qed.

Lemma inner_nil a : inner a [] = 0.
Proof. now destruct a. Qed.

Lemma quad_nil m : quad m [] = 0.
Proof. now destruct m. Qed.

Lemma inner_cons a v x : inner a (v :: x) = IZR (hd 0%Z a) * v + inner (tl a) x.
Proof. destruct a; simpl; lra. Qed.

Lemma inner_plus a b x : inner (add_rows a b) x = inner a x + inner b x.
Proof.
  revert b x; induction a; intros [|d b] [|v x]; simpl; rewrite ?IHa, ?plus_IZR; lra.
Qed.

Lemma inner_times k a x : inner (scale_row k a) x = IZR k * inner a x.
Proof. revert x; induction a; intros [|v x]; simpl; rewrite ?IHa, ?mult_IZR; lra. Qed.

Lemma inner_zeros a x : forallb is_zero a = true -> inner a x = 0.
Proof.
  revert x; induction a; intros [|v x] H; simpl in *; try lra.
  apply andb_prop in H as [->%Z.eqb_eq H]. rewrite IHa by easy. lra.
Qed.

(** The head row counts twice but for its diagonal entry. *)
Lemma quad_cons row m v x :
  quad (row :: m) (v :: x) = 2 * v * inner row (v :: x) - v * v * inner row [1] + quad m x.
Proof. rewrite !inner_cons, inner_nil. simpl. lra. Qed.

Lemma quad_times k m x : quad (map (scale_row k) m) x = IZR k * quad m x.
Proof.
  revert x; induction m; intros [|v x]; try (simpl; lra).
  cbn [map]. rewrite !quad_cons, !inner_times, IHm. lra.
Qed.

(** * Dropping the rows that are zero *)

Fixpoint select {A} (keep : list bool) (a : list A) : list A :=
  match keep, a with
  | k :: keep, c :: a => if k then c :: select keep a else select keep a
  | _, _ => []
  end.

(** Whether [select] loses only zeros. *)
Fixpoint supported (keep : list bool) (a : list Z) : bool :=
  match keep, a with
  | k :: keep, c :: a => if k then supported keep a else is_zero c && supported keep a
  | _, _ => forallb is_zero a
  end.

Fixpoint restrict (keep : list bool) (m : triangle) : option triangle :=
  match keep, m with
  | k :: rest, row :: m =>
      match restrict rest m with
      | Some m =>
          if k then if supported keep row then Some (select keep row :: m) else None
          else if forallb is_zero row then Some m else None
      | None => None
      end
  | [], [] => Some []
  | _, _ => None
  end.

(** A zero on the diagonal needs a zero row, or the matrix is not semidefinite. *)
Definition compress (m : triangle) := restrict (map (fun row => negb (is_zero (hd 0%Z row))) m) m.

Lemma inner_select keep a x :
  supported keep a = true -> inner (select keep a) (select keep x) = inner a x.
Proof.
  revert a x; induction keep as [|k keep IH]; intros a x H.
  - now rewrite (inner_zeros a).
  - destruct a as [|c a], x as [|v x]; simpl in *; rewrite ?inner_nil; try easy.
    destruct k; simpl; [now rewrite IH|].
    apply andb_prop in H as [->%Z.eqb_eq H]. rewrite IH by easy. lra.
Qed.

Lemma restrict_sound keep m small x :
  restrict keep m = Some small -> length x = length m ->
  quad small (select keep x) = quad m x /\ length (select keep x) = length small.
Proof.
  revert m small x; induction keep as [|k keep IH]; intros [|row m] small [|v x] H L; try easy.
  - now inversion H.
  - cbn [restrict] in H. destruct (restrict keep m) as [rest|] eqn:E; [|easy].
    destruct (IH _ _ x E) as [Q N]; [simpl in L; lia|]. destruct k.
    + destruct (supported _ row) eqn:S; inversion H. split; [|simpl; lia].
      destruct row as [|c row]; simpl in *; rewrite Q, ?inner_select by easy; lra.
    + destruct (forallb _ row) eqn:S; inversion H; subst. split; [|easy].
      rewrite quad_cons, !inner_zeros by easy. simpl. lra.
Qed.

Lemma compress_sound m small : compress m = Some small -> semidefinite small -> semidefinite m.
Proof. intros H P x L. destruct (restrict_sound _ _ _ x H L) as [<- N]. now apply P. Qed.
