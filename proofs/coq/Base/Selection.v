(** The indices that have a property, numbered in increasing order, and the entries of sparse rows. *)

From Lip Require Export Base.Matrices.

Record selection (A : Type) := { chosen : nat; choice : nat -> A }.
Arguments chosen {A}. Arguments choice {A}.

Definition selected {A} (default : A) (l : list A) : selection A :=
  {| chosen := length l; choice := of_list default l |}.

Fixpoint indices_onto (n : nat) (p : nat -> bool) (done : list nat) : list nat :=
  match n with O => done | S k => indices_onto k p (if p k then k :: done else done) end.

Definition indices (n : nat) (p : nat -> bool) : list nat := indices_onto n p [].
Definition pick (n : nat) (p : nat -> bool) : selection nat := selected O (indices n p).

(** The first n entries of f, and then those of g. *)
Definition join {A} (n : nat) (f g : nat -> A) : nat -> A := fun p => if (p <? n)%nat then f p else g (p - n)%nat.

Lemma zvector_entry n f i : (i < n)%nat -> zvector n f i = f i.
Proof. unfold zvector. now intros ->%Nat.ltb_lt. Qed.

Lemma join_left {A} n (f g : nat -> A) p : (p < n)%nat -> join n f g p = f p.
Proof. unfold join. now intros ->%Nat.ltb_lt. Qed.

Lemma join_right {A} n (f g : nat -> A) q : join n f g (n + q) = g q.
Proof. unfold join. destruct (Nat.ltb_spec (n + q) n); [|f_equal]; lia. Qed.

Lemma sum_join {A} n m (F : nat -> A -> R) f g :
  sum (n + m) (fun p => F p (join n f g p)) = sum n (fun p => F p (f p)) + sum m (fun q => F (n + q)%nat (g q)).
Proof. rewrite sum_split. f_equal; apply sum_ext; intros; now rewrite ?join_right, ?join_left. Qed.

Lemma indices_filter n p : indices n p = filter p (seq 0 n).
Proof.
  unfold indices. rewrite <- app_nil_r. generalize (@nil nat). induction n; intros done; [easy|].
  rewrite seq_S, filter_app, <- app_assoc. simpl. rewrite IHn. now destruct (p n).
Qed.

Lemma indices_in n p i : In i (indices n p) <-> (i < n)%nat /\ p i = true.
Proof. rewrite indices_filter, filter_In, in_seq. intuition lia. Qed.

Lemma indices_next n p : indices (S n) p = indices n p ++ if p n then [n] else [].
Proof. now rewrite !indices_filter, seq_S, filter_app. Qed.

Definition sum_over {A} (S : selection A) (f : A -> R) : R := sum (chosen S) (fun q => f (choice S q)).

Lemma sum_over_app {A} (d : A) l m f :
  sum_over (selected d (l ++ m)) f = sum_over (selected d l) f + sum_over (selected d m) f.
Proof.
  unfold sum_over, selected, of_list. cbn [chosen choice]. rewrite app_length, sum_split.
  f_equal; apply sum_ext; intros; now rewrite ?app_nth2_plus, ?app_nth1.
Qed.

Lemma sum_over_map {A B} (a : A) (b : B) g l f :
  sum_over (selected b (map g l)) f = sum_over (selected a l) (fun x => f (g x)).
Proof.
  unfold sum_over, selected, of_list. cbn [chosen choice]. rewrite map_length. apply sum_ext. intros.
  now rewrite (nth_indep _ b (g a)), map_nth by now rewrite map_length.
Qed.

Lemma sum_picked n p f : sum_over (pick n p) f = sum n (fun i => if p i then f i else 0).
Proof.
  unfold pick. induction n; [easy|]. rewrite indices_next, sum_over_app, IHn. simpl. unfold sum_over.
  destruct (p n); cbn; lra.
Qed.

Lemma picked n p q : (q < chosen (pick n p))%nat -> (choice (pick n p) q < n)%nat /\ p (choice (pick n p) q) = true.
Proof. intros. now apply indices_in, nth_In. Qed.

Lemma nonzeros_ascends n f : ascending 0 n (nonzeros n f) = true.
Proof.
  unfold nonzeros. set (p (e : nat * Z) := negb _).
  enough (H : forall m l k, (k <= l)%nat -> ascending k (l + m) (filter p (map (fun j => (j, f j)) (seq l m))) = true)
    by now apply (H n O O).
  induction m; intros l k K; [easy|]. cbn [seq map filter]. rewrite Nat.add_succ_r.
  destruct (p _); [apply ascending_cons; split; [lia|]|]; apply (IHm (S l)); lia.
Qed.

Lemma nonzeros_entry n f j : (j < n)%nat -> entry (nonzeros n f) j = f j.
Proof.
  intros J. apply eq_IZR. unfold entry. rewrite zdot_real, nonzeros_dot, (sum_single n _ j J), Nat.eqb_refl.
  - simpl. lra.
  - intros i _ ->%Nat.eqb_neq. simpl. lra.
Qed.

Lemma combination_entry n m c rows j : (j < n)%nat ->
  IZR (combination n m c rows j) = sum m (fun i => IZR (c i) * IZR (entry (rows i) j)).
Proof. unfold combination. intros ->%Nat.ltb_lt. rewrite zsum_real. apply sum_ext. intros. apply mult_IZR. Qed.

Lemma scattered_entry n r j : (j < n)%nat -> IZR (scattered n r j) = IZR (entry r j).
Proof. intros. unfold scattered. rewrite combination_entry by easy. simpl. lra. Qed.

Lemma entry_absolute r j : Rabs (IZR (entry r j)) <= IZR (entry (absolute r) j).
Proof.
  rewrite <- abs_IZR. apply IZR_le. unfold entry. induction r as [|[i c]]; simpl; [easy|].
  destruct (i =? j)%nat; simpl; lia.
Qed.
