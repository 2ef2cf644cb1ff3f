(** The matrix T, which maps the unit ball of directions onto the differences of norm 1: claim.py's
    `direction_matrix`. The inverse of the weighting is computed by any means, and then multiplied out. *)

From Lip Require Export Claims.Reading.

(** The values a, f 0 a, f 1 (f 0 a), ..., each computed once. *)
Fixpoint nested {A} (f : nat -> A -> A) (a : A) (k : nat) : A := match k with O => a | S k => f k (nested f a k) end.

Fixpoint stages {A} (f : nat -> A -> A) (n k : nat) (a : A) : list A :=
  a :: match n with O => [] | S n => stages f n (S k) (f k a) end.

Lemma stages_nth {A} f (a d : A) n i : nth i (stages f n 0 a) d = if (i <=? n)%nat then nested f a i else d.
Proof.
  change a with (nested f a 0) at 1. replace (nested f a i) with (nested f a (i + 0)) by now rewrite Nat.add_0_r.
  revert i. generalize O. induction n; intros k [|i]; try easy; [now destruct i|].
  simpl. rewrite (IHn (S k)), Nat.add_succ_r. easy.
Qed.

(** Gauss-Jordan elimination on [W | I]. *)
Definition eliminate (n c : nat) (M : nat -> nat -> Q) : nat -> nat -> Q :=
  let p := match find (fun i => negb (Qeq_bool (M i c) 0)) (seq c (n - c)) with Some i => i | None => c end in
  let pivot := memo (n + n) (fun j => Qred (M p j / M p c)) in
  memo n (fun i => if (i =? c)%nat then pivot else
                   let r := M (if (i =? p)%nat then c else i) in
                   if Qeq_bool (r c) 0 then r else memo (n + n) (fun j => Qred (r j - r c * pivot j))).

Definition delta (i j : nat) : Q := if (i =? j)%nat then 1%Q else 0%Q.

Definition invert (n : nat) (W : nat -> row) : nat -> nat -> Q :=
  let start := memo n (fun i => let r := exact_combination n 1 (fun _ => 1%Q) (fun _ => W i) in
                                memo (n + n) (fun j => if (j <? n)%nat then r j else delta i (j - n))) in
  let M := nested (eliminate n) start n in fun i j => M i (n + j)%nat.

Section Directions.
  Variables (n : nat) (mobile : nat -> bool) (weights : list row).

  (** Rows that recover a difference d from W d. *)
  Definition unweighting : result (nat -> row) :=
    let W := of_list [] weights in
    if every n (fun i => match W i with [(j, w)] => (j =? i)%nat && negb (Qeq_bool w 0) | _ => false end)
    then Ok (fun i => map (fun p => (fst p, / snd p)%Q) (W i))
    else
      require every n mobile else "with fixed or masked inputs, the weighting must be diagonal and have no zero on it";
      require every n (fun i => ascending 0 n (W i)) else "the weighting is malformed";
      let V := invert n W in
      require every n (fun i => let r := exact_combination n n (V i) W in every n (fun j => Qeq_bool (r j) (delta i j)))
      else "the weighting of the input norm is not invertible";
      Ok (fun i => nonzero (map (fun j => (j, V i j)) (seq 0 n))).

  Definition count_mobile (k r : nat) : nat := if mobile k then S r else r.

  (** The number of directions, and T. *)
  Definition directions : result (nat * (nat -> row)) :=
    do V <- unweighting;
    let rank := of_list O (stages count_mobile n 0 O) in
    Ok (rank n, memo n (fun i => if mobile i then map (fun p => (rank (fst p), snd p)) (V i) else [])).

  Lemma dot_dense (f : nat -> Q) v m :
    dot (nonzero (map (fun j => (j, f j)) (seq 0 m))) v = sum m (fun j => Q2R (f j) * v j).
  Proof.
    assert (App : forall r s, dot (r ++ s) v = dot r v + dot s v)
      by (induction r as [|[]]; intros; simpl; rewrite ?IHr; lra).
    unfold nonzero. induction m; [easy|]. rewrite seq_S, map_app, filter_app, App, IHm. simpl.
    destruct (Z.eqb_spec (Qnum (f m)) 0) as [E|]; simpl; [unfold Q2R at 3; rewrite E|]; lra.
  Qed.

  Lemma unweighting_sound V i : unweighting = Ok V -> (i < n)%nat -> mobile i = true ->
    (forall p, In p (V i) -> (fst p < n)%nat /\ mobile (fst p) = true) /\ forall d, dot (V i) (apply weights d) = d i.
  Proof.
    unfold unweighting. intros H Hi M. destruct (every n _) eqn:Diagonal in H.
    - injection H as <-. pose proof (proj1 (every_true _ _) Diagonal i Hi) as D. unfold of_list, row in *.
      destruct (nth i weights []) as [|[j w] []] eqn:E; try easy.
      apply andb_true_iff in D as [->%Nat.eqb_eq N%negb_true_iff].
      split; [now intros p [<-|[]]|]. intros d. simpl. unfold apply, row. rewrite E, Q2R_inv by now apply Qeq_bool_neq.
      destruct (qeq_spec w 0) as [|Z]; [easy|]. rewrite Q2R_zero in Z. simpl. now field.
    - step H as All. step H as Asc. step H as Inverse. injection H as <-. rewrite every_true in All, Asc, Inverse.
      split.
      + intros p [(j & <- & [_ ?]%in_seq)%in_map_iff _]%filter_In. auto.
      + intros d. rewrite dot_dense. unfold apply. rewrite <- (exact_combination_real n) by easy.
        specialize (Inverse i Hi). cbv zeta in Inverse. rewrite every_true in Inverse.
        rewrite (sum_ext n _ (fun j => Q2R (delta i j) * d j))
          by (intros j Hj; f_equal; now apply Qeq_eqR, Qeq_bool_iff, Inverse).
        unfold delta. rewrite (sum_single _ _ i Hi), Nat.eqb_refl, Q2R_one; [lra|].
        intros j _ ->%not_eq_sym%Nat.eqb_neq. rewrite Q2R_zero. lra.
  Qed.

  (** The mobile entries of v, closed up, have no greater norm than v. *)
  Lemma closed_up (v : vector) m : let rank := nested count_mobile O in exists t : vector,
    (forall i, (i < m)%nat -> mobile i = true -> (rank i < rank m)%nat /\ t (rank i) = v i) /\
    (forall g : R -> R, (forall x, 0 <= g x) -> sum (rank m) (fun c => g (t c)) <= sum m (fun i => g (v i))) /\
    (forall c, (c < rank m)%nat -> exists i, (i < m)%nat /\ t c = v i).
  Proof.
    intros rank. induction m as [|m (t & Same & Sums & From)]; [exists v; cbn; repeat split; intros; lia || lra|].
    exists (set t (rank m) (v m)). change (rank (S m)) with (count_mobile m (rank m)). unfold count_mobile, set.
    split; [|split].
    - intros i ? M. destruct (Nat.eq_dec i m) as [->|]; [rewrite M, Nat.eqb_refl; auto|].
      destruct (Same i); [lia|easy|]. destruct (Nat.eqb_spec (rank i) (rank m)), (mobile m); auto; lia.
    - intros g G. specialize (Sums g G). specialize (G (v m)).
      rewrite (sum_ext _ _ (fun c => g (if (c =? rank m)%nat then v m else t c))) in Sums
        by (intros c ?; destruct (Nat.eqb_spec c (rank m)); [lia|easy]).
      destruct (mobile m); simpl; rewrite ?Nat.eqb_refl; lra.
    - intros c Hc. destruct (Nat.eqb_spec c (rank m)); [eauto|].
      destruct (From c) as (i & ? & ?); [destruct (mobile m); lia|eauto].
  Qed.

  Theorem directions_sound dim T : directions = Ok (dim, T) ->
    (forall i, mobile i = false -> T i = []) /\
    forall kind d, (forall i, mobile i = false -> d i = 0) ->
      exists t, norm kind dim t <= norm kind n (apply weights d) /\ forall i, (i < n)%nat -> dot (T i) t = d i.
  Proof.
    intros H. step H as V E. injection H as <- <-. unfold memo, of_list. split; [now intros i ->|]. intros kind d Still.
    destruct (closed_up (apply weights d) n) as (t & Same & Sums & From). exists t. split.
    - rewrite stages_nth, Nat.leb_refl. destruct kind.
      + apply norm_inf_le. split; [apply norm_nonneg|]. intros c (i & ? & ->)%From. now apply norm_entry.
      + apply sqrt_le_1_alt, (Sums (fun x => x * x)). intros; nra.
      + apply (Sums Rabs), Rabs_pos.
    - intros i Hi. destruct (mobile i) eqn:M; [|now rewrite Still].
      destruct (unweighting_sound V i E Hi M) as [Columns <-].
      induction (V i) as [|[j q] r IH]; [easy|]. simpl. destruct (Columns (j, q)) as [Hj Mj]; [now left|].
      simpl in Hj, Mj.
      rewrite IH, stages_nth, (proj2 (Nat.leb_le j n)), (proj2 (Same j Hj Mj)) by (auto with datatypes; lia). easy.
  Qed.
End Directions.
