(** The choice between the two checks of semidefiniteness, and the sealed matrices: the counterpart of psd.py.

    A triangle lists the variables in the reverse of the certificate's order. The rows of a sealed lower
    triangle, each read from the diagonal leftward, then form a triangle too. *)

From Lip Require Export Base.Problem Algebra.Triangles.
From Lip Require Import Algebra.Elimination Algebra.Dominance.

Definition max_bits : Z := 4096.
Definition max_order : Z := 10000.

(** What is left of a leaf's sealed matrices. *)
Definition sealed := list json.

Definition read_sealed (node : json) : result sealed :=
  match optional_field node "sealed" with Some v => sequence v | None => Ok [] end.

Definition any_integer (v : json) : result Z :=
  match v with Integer n => Ok n | _ => Rejected "an integer is expected" end.

Fixpoint read_rows (rows : list json) (longest : nat) (done : triangle) : result triangle :=
  match rows with
  | [] => Ok done
  | row :: rows =>
      do items <- sequence row;
      require (length items <=? longest)%nat else "a row of a sealed matrix is too long";
      do row <- each any_integer items;
      read_rows rows (S longest) (rev_append row [] :: done)
  end.

Definition next_triangle (order : nat) (hints : sealed) : result (triangle * sealed) :=
  match hints with
  | [] => Rejected "a sealed matrix is missing"
  | v :: hints => do rows <- sequence_of order v; do u <- read_rows rows 1 []; Ok (u, hints)
  end.

Definition largest (m : triangle) : Z := fold_left (fun n row => fold_left Z.max (map Z.abs row) n) m 0%Z.

Definition require_psd (factor_bits : Z) (m : triangle) (hints : sealed) : result sealed :=
  match compress m with
  | None => Rejected "a matrix is not positive semidefinite"
  | Some m =>
      let order := Z.of_nat (length m) in
      if (order <=? 16)%Z || (factor_bits =? 0)%Z then
        require (order * order * Z.max 16 (bit_length (largest m)) <=? 2 ^ 21)%Z else "a matrix is too large for elimination";
        require eliminates m else "a matrix is not positive semidefinite";
        Ok hints
      else
        do (u, hints) <- next_triangle (length m) hints;
        require dominates factor_bits m u else "a matrix is not shown positive semidefinite by its factor";
        Ok hints
  end.

Theorem require_psd_sound factor_bits m hints rest : require_psd factor_bits m hints = Ok rest -> semidefinite m.
Proof.
  unfold require_psd. destruct (compress m) as [small|] eqn:E; [|easy]. intros H.
  apply (compress_sound _ _ E). destruct (_ || _).
  - step H as _. step H as D. now apply eliminates_sound.
  - step H as [u ?] _. step H as D. now apply dominates_sound in D.
Qed.

(** * Square matrices, as arrays *)

Definition matrix := nat -> nat -> Z.

Definition quadratic (n : nat) (m : matrix) (x : vector) : R :=
  sum n (fun i => sum n (fun j => IZR (m i j) * x i * x j)).

Fixpoint backward {A} (n : nat) (f : nat -> A) : list A :=
  match n with O => [] | S k => f k :: backward k f end.

Definition triangle_of (n : nat) (m : matrix) : triangle := backward n (fun i => backward (S i) (m i)).

Definition symmetric (n : nat) (m : matrix) : bool := every n (fun i => every i (fun j => m i j =? m j i)%Z).

Definition require_psd_matrix (factor_bits : Z) (n : nat) (m : matrix) (hints : sealed) : result sealed :=
  require symmetric n m else "a matrix is not symmetric";
  require_psd factor_bits (triangle_of n m) hints.

Lemma backward_length {A} n (f : nat -> A) : length (backward n f) = n.
Proof. induction n; simpl; auto. Qed.

Lemma inner_backward n a x : inner (backward n a) (backward n x) = sum n (fun j => IZR (a j) * x j).
Proof. induction n; simpl; lra. Qed.

Definition is_symmetric (n : nat) (m : matrix) : Prop := forall i j, (i < n)%nat -> (j < n)%nat -> m i j = m j i.

Lemma quad_triangle_of n m x : is_symmetric n m -> quad (triangle_of n m) (backward n x) = quadratic n m x.
Proof.
  unfold quadratic, triangle_of, is_symmetric. induction n; [easy|]. intros Same.
  cbn [backward quad hd tl sum] in *. rewrite IHn, inner_backward, sum_plus by auto.
  enough (2 * x n * sum n (fun j => IZR (m n j) * x j)
          = sum n (fun i => IZR (m i n) * x i * x n) + sum n (fun j => IZR (m n j) * x n * x j)) by lra.
  one_sum. apply sum_ext. intros j Hj. rewrite (Same j n) by lia. lra.
Qed.

Theorem require_psd_quadratic factor_bits n m hints rest : is_symmetric n m ->
  require_psd factor_bits (triangle_of n m) hints = Ok rest -> forall x, 0 <= quadratic n m x.
Proof.
  intros Same H x. rewrite <- quad_triangle_of by easy.
  apply (require_psd_sound _ _ _ _ H). unfold triangle_of. now rewrite !backward_length.
Qed.

Corollary require_psd_matrix_sound factor_bits n m hints rest :
  require_psd_matrix factor_bits n m hints = Ok rest -> forall x, 0 <= quadratic n m x.
Proof.
  intros H. step H as Same. revert H. apply require_psd_quadratic. unfold symmetric in Same. rewrite every_true in Same.
  assert (Below : forall i j, (j < i < n)%nat -> m i j = m j i).
  { intros i j [J I%Same]. rewrite every_true in I. now apply Z.eqb_eq, I. }
  intros i j I J. destruct (lt_eq_lt_dec i j) as [[| ->]|]; [symmetry| |]; auto.
Qed.
