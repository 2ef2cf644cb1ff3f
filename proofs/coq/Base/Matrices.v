(** Products with integer matrices, and work that several processes can share.

    Each definition here is a plain sum. [pack], [matvec], both [vecmat]s and [parallel] are extracted to code that
    computes all entries at once, so bind their results with [let]. *)

From Lip Require Export Base.Arrays.

(** A matrix, as the function that gives its rows. The program stores the first [packed_rows] in machine words. *)
Record packed := pack { packed_rows : nat; row_at :> nat -> zrow }.

(** A v. *)
Definition matvec (A : packed) (v : nat -> Z) : nat -> Z := fun i => zdot (A i) v.

(** c A, for the first m rows and n columns of A. Rows whose coefficient is 0 cost nothing. *)
Definition vecmat (n m : nat) (c : nat -> Z) (A : packed) : nat -> Z := combination n m c A.

Definition nonzeros (n : nat) (f : nat -> Z) : zrow :=
  filter (fun p => negb (snd p =? 0)%Z) (map (fun j => (j, f j)) (seq 0 n)).

(** The same for a vector that lists its entries, in any order. The result lists those that are not 0. *)
Definition sparse_vecmat (n : nat) (c : zrow) (A : packed) : zrow :=
  nonzeros n (fun j => zdot c (fun i => entry (A i) j)).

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

Lemma nonzeros_in n f j c : In (j, c) (nonzeros n f) <-> (j < n)%nat /\ c = f j /\ c <> 0%Z.
Proof.
  unfold nonzeros. rewrite filter_In, in_map_iff, negb_true_iff, Z.eqb_neq. setoid_rewrite in_seq. simpl. split.
  - intros [(? & [= -> <-] & ?) ?]. lia.
  - intros (? & -> & ?). split; [exists j; split; [easy|lia]|easy].
Qed.

Lemma nonzeros_real n f g v : g 0%Z = 0%Z ->
  rdot (map (fun p => (fst p, g (snd p))) (nonzeros n f)) v = sum n (fun j => IZR (g (f j)) * v j).
Proof.
  intros G. assert (App : forall r s, rdot (r ++ s) v = rdot r v + rdot s v)
    by (induction r as [|[] r IH]; intros; simpl; rewrite ?IH; lra).
  unfold nonzeros. induction n; [easy|]. rewrite seq_S, map_app, filter_app, map_app, App, IHn. simpl.
  destruct (Z.eqb_spec (f n) 0) as [->|]; simpl; rewrite ?G; lra.
Qed.

Lemma nonzeros_dot n f v : rdot (nonzeros n f) v = sum n (fun j => IZR (f j) * v j).
Proof.
  rewrite <- (nonzeros_real n f (fun c => c)) by easy. f_equal. induction (nonzeros n f) as [|[]]; simpl; now f_equal.
Qed.

Lemma sparse_vecmat_real n c (A : packed) v : (forall p, In p c -> ascending 0 n (A (fst p)) = true) ->
  rdot (sparse_vecmat n c A) v = rdot c (fun i => rdot (A i) v).
Proof.
  intros H. unfold sparse_vecmat. rewrite nonzeros_dot.
  induction c as [|[i x] c IH]; simpl; [apply sum_zero; intros; lra|].
  rewrite <- IH, (rdot_dense n (A i) v 0) by (intros; apply (H (i, x)) || apply H; simpl; auto).
  one_sum. apply sum_ext. intros. rewrite plus_IZR, mult_IZR. lra.
Qed.

(** The entries of a vector that lists them. *)
Definition scattered (n : nat) (c : zrow) : nat -> Z := combination n 1 (fun _ => 1%Z) (fun _ => c).

Lemma scattered_real n c v : (forall p, In p c -> (fst p < n)%nat) ->
  sum n (fun j => IZR (scattered n c j) * v j) = rdot c v.
Proof.
  intros H. rewrite (sum_ext n _ (fun j => IZR (entry c j) * v j)).
  2: { intros j J%Nat.ltb_lt. unfold scattered, combination. rewrite J. cbn [zsum]. do 2 f_equal. lia. }
  induction c as [|[i x] c IH]; [apply sum_zero; intros; cbn; lra|].
  replace (rdot _ v) with (rdot [(i, x)] v + rdot c v) by (simpl; lra).
  rewrite <- IH, (rdot_dense n [(i, x)] v 0); [|apply ascending_cons|intros; apply H; now right].
  2: { specialize (H _ (or_introl eq_refl)). simpl in *. split; [lia|easy]. }
  one_sum. apply sum_ext. intros. unfold entry. cbn [zdot]. rewrite !plus_IZR. lra.
Qed.
