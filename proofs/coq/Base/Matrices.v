(** Products with integer matrices, and work that several processes can share.

    Each definition here is a plain sum. [pack], [matvec], [vecmat] and [parallel] are extracted to code that
    computes all entries at once, so bind their results with [let]. *)

From Lip Require Export Base.Arrays.

(** A matrix, as the function that gives its rows. The program stores the first [packed_rows] in machine words. *)
Record packed := pack { packed_rows : nat; row_at :> nat -> zrow }.

(** A v. *)
Definition matvec (A : packed) (v : nat -> Z) : nat -> Z := fun i => zdot (A i) v.

(** c A, for the first m rows and n columns of A. Rows whose coefficient is 0 cost nothing. *)
Definition vecmat (n m : nat) (c : nat -> Z) (A : packed) : nat -> Z := combination n m c A.

Definition zinner (n : nat) (u v : nat -> Z) : Z := zsum n (fun i => u i * v i)%Z.

(** Like [memo], but 0 from n on, so that the program can forget f. *)
Definition zvector (n : nat) (f : nat -> Z) : nat -> Z := fun i => if (i <? n)%nat then f i else 0%Z.

(** The m by n matrix with the entries f. *)
Definition pack_dense (m n : nat) (f : nat -> nat -> Z) : packed :=
  pack m (fun i => let row := f i in map (fun j => (j, row j)) (seq 0 n)).

(** The product of an m by k and a k by n matrix. *)
Definition matmul (m k n : nat) (A B : nat -> nat -> Z) : nat -> nat -> Z :=
  let B := pack_dense k n B in memo m (fun i => vecmat n k (A i) B).

(** Like [memo], but on all cores if that pays. The results are copied between processes, so they must be plain
    data, with no function inside. *)
Definition parallel {A} (n : nat) (f : nat -> A) : nat -> A := f.

(** The same for m vectors of length n. *)
Definition parallel_rows (m n : nat) (f : nat -> nat -> Z) : nat -> nat -> Z :=
  let rows := parallel m (fun i => map (f i) (seq 0 n)) in memo m (fun i => of_list 0%Z (rows i)).

(** The inner products of m vectors of length n. *)
Definition zgram (m n : nat) (rows : nat -> nat -> Z) : nat -> nat -> Z :=
  let A := pack_dense m n rows in parallel_rows m m (fun i => matvec A (rows i)).

Lemma matvec_real A v i : IZR (matvec A v i) = rdot (A i) (fun j => IZR (v j)).
Proof. apply zdot_real. Qed.

Lemma vecmat_real n m c (A : packed) v : (forall i, (i < m)%nat -> ascending 0 n (A i) = true) ->
  sum n (fun j => IZR (vecmat n m c A j) * v j) = sum m (fun i => IZR (c i) * rdot (A i) v).
Proof. apply combination_real. Qed.

Lemma zsum_ext n f g : (forall i, (i < n)%nat -> f i = g i) -> zsum n f = zsum n g.
Proof. induction n; simpl; intros H; [easy|]. rewrite IHn, H; auto. Qed.

Lemma zdot_app r s v : zdot (r ++ s) v = (zdot r v + zdot s v)%Z.
Proof. induction r as [|[]]; simpl; lia. Qed.

Lemma matvec_dense m n f v i : matvec (pack_dense m n f) v i = zinner n (f i) v.
Proof.
  unfold matvec, zinner. cbn [row_at pack_dense]. induction n; [easy|].
  rewrite seq_S, map_app, zdot_app, IHn. simpl. lia.
Qed.

Lemma entry_dense m n f i j : entry (pack_dense m n f i) j = if (j <? n)%nat then f i j else 0%Z.
Proof.
  etransitivity; [apply (matvec_dense m n f)|]. unfold zinner. induction n; [easy|]. cbn [zsum]. rewrite IHn.
  destruct (Nat.ltb_spec j n), (Nat.ltb_spec j (S n)), (Nat.eqb_spec n j) as [->|]; simpl; lia.
Qed.

Lemma vecmat_dense n m c f j : (j < n)%nat -> vecmat n m c (pack_dense m n f) j = zinner m c (fun i => f i j).
Proof.
  intros H%Nat.ltb_lt. unfold vecmat, combination. rewrite H. apply zsum_ext. intros. now rewrite entry_dense, H.
Qed.

Lemma matmul_entry m k n A B i j : (j < n)%nat -> matmul m k n A B i j = zinner k (A i) (fun l => B l j).
Proof. apply vecmat_dense. Qed.

Lemma parallel_rows_entry m n f i j : (j < n)%nat -> parallel_rows m n f i j = f i j.
Proof.
  intros. unfold parallel_rows, parallel, memo, of_list.
  now rewrite (nth_indep _ _ (f i O)), map_nth, seq_nth by now rewrite ?map_length, ?seq_length.
Qed.

Lemma zgram_entry m n rows i j : (j < m)%nat -> zgram m n rows i j = zinner n (rows j) (rows i).
Proof. intros. unfold zgram. now rewrite parallel_rows_entry, matvec_dense. Qed.
