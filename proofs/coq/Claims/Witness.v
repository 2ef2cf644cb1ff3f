(** The lower bound, from two points evaluated exactly: the counterpart of witness.py. *)

From Lip Require Export Claims.Reading.

Definition tabulate {A} (n : nat) (f : nat -> A) : list A := map f (seq 0 n).

Definition difference (x y : list Q) : list Q :=
  let (u, v) := (of_list 0%Q x, of_list 0%Q y) in tabulate (Nat.max (length x) (length y)) (fun i => Qred (u i - v i)).

Fixpoint exact_run (net : network) (b : nat -> nat -> Q) (x : list Q) (k : nat) : list Q :=
  match k with
  | O => x
  | S k =>
      let layer := nth k (layers net) [] in
      let sums := of_list 0%Q (exact_apply (map incoming layer) (exact_run net b x k)) in
      let neurons := of_list (Build_neuron [] 0 false) layer in
      tabulate (length layer) (fun i => let z := Qred (sums i + b k i) in if rectifies (neurons i) then qmax z 0 else z)
  end.

Fixpoint qfold (op : Q -> Q -> Q) (n : nat) (f : nat -> Q) : Q :=
  match n with O => 0%Q | S k => Qred (op (qfold op k f) (f k)) end.

Definition squared_norm (kind : norm_kind) (l : list Q) : Q :=
  let v := of_list 0%Q l in
  let square q := (q * q)%Q in
  match kind with
  | Linf => square (qfold qmax (length l) (fun i => qmax (v i) (- v i)))
  | L2 => qfold Qplus (length l) (fun i => square (v i))
  | L1 => square (qfold Qplus (length l) (fun i => qmax (v i) (- v i)))
  end.

Definition read_biases (net : network) (witness : json) : result (nat -> nat -> Q) :=
  do lists <- match biases_known net, optional_field witness "biases" with
              | false, Some v =>
                  do items <- sequence_of (length (layers net)) v;
                  each (fun p => numbers (length (fst p)) (snd p)) (combine (layers net) items)
              | _, _ => Ok (map (map offset) (layers net))
              end;
  Ok (memo (length lists) (fun k => of_list 0%Q (nth k lists []))).

Definition check_witness (net : network) (c : claim) (witness : json) : result unit :=
  if match witness with Null => true | _ => false end
  then require Qeq_bool (lower c) 0 else "a lower bound needs a witness"; Ok tt else
  do _ <- record witness ["x"; "y"]%string (if biases_known net then [] else ["biases"%string]);
  do x <- numbers (inputs net) (field witness "x");
  do y <- numbers (inputs net) (field witness "y");
  let in_domain p := existsb (inside (map (fun q => (Some q, Some q)) p)) (match union c with [] => [hull c] | u =>
    u end) in
  require in_domain x && in_domain y else "a point of the witness lies outside the domain";
  let d := difference x y in
  let (moved, varies) := (of_list 0%Q d, member (inputs net) (varying c)) in
  require every (length d) (fun i => varies i || Qeq_bool (moved i) 0)
    else "the witness's points differ in a masked input";
  do b <- read_biases net witness;
  let f p := exact_run net b p (length (layers net)) in
  let apart := squared_norm (input_norm c) (exact_apply (weighting c) d) in
  let changed := squared_norm (output_norm c) (exact_apply (outputs c) (difference (f x) (f y))) in
  require negb (Qle_bool apart 0) else "the witness's two points are equal";
  require Qle_bool 0 (lower c) && Qle_bool (lower c * lower c * apart) changed
    else "the witness does not attain the lower bound";
  Ok tt.

Lemma reals_tabulate n f i : reals (tabulate n f) i = if (i <? n)%nat then Q2R (f i) else 0.
Proof.
  unfold reals, tabulate. destruct (Nat.ltb_spec i n).
  - now rewrite (nth_mapped _ _ _ O), seq_nth by now rewrite ?seq_length.
  - rewrite nth_overflow by now rewrite map_length, seq_length. apply Q2R_zero.
Qed.

Lemma difference_real x y : reals (difference x y) = minus (reals x) (reals y).
Proof.
  extensionality i. unfold difference. rewrite reals_tabulate. unfold minus, reals, of_list.
  destruct (Nat.ltb_spec i (Nat.max (length x) (length y))); [now autorewrite with real|]. rewrite !nth_overflow by lia.
  lra.
Qed.

Definition real_biases (net : network) (b : nat -> nat -> Q) : nat -> vector :=
  fun k i => if (i <? length (nth k (layers net) []))%nat then Q2R (b k i) else 0.

Lemma exact_run_real net b x k : reals (exact_run net b x k) = run net (real_biases net b) (reals x) k.
Proof.
  induction k; [easy|]. extensionality i. cbn [exact_run run]. rewrite reals_tabulate, <- IHk.
  unfold real_biases, neuron_at, of_list. set (layer := nth k _ _). destruct (Nat.ltb_spec i (length layer)).
  2: { rewrite nth_overflow by easy. simpl. lra. }
  pose proof (equal_f (exact_apply_real (map incoming layer) (exact_run net b x k)) i) as E.
  unfold apply, reals at 1 in E.
  rewrite (nth_mapped incoming layer i (Build_neuron [] 0 false)) in E by easy.
  destruct (rectifies _); rewrite ?qmax_real, ?Q2R_zero, Q2R_red, Q2R_plus, E; easy.
Qed.

Lemma squared_norm_real kind l :
  Q2R (squared_norm kind l) = norm kind (length l) (reals l) * norm kind (length l) (reals l).
Proof.
  assert (Abs : forall q, Q2R (qmax q (- q)) = Rabs (Q2R q)) by (intros; rewrite qmax_real, Q2R_opp; cases; lra).
  unfold squared_norm, of_list. generalize (length l). intros n.
  destruct kind; cbn [norm];
    [rewrite Q2R_mult; f_equal|rewrite sqrt_sqrt by apply squares_nonneg|rewrite Q2R_mult; f_equal];
    (induction n; [apply Q2R_zero|]); cbn [qfold sum greatest]; rewrite <- IHn, Q2R_red, ?Q2R_plus, ?Q2R_mult, ?Abs;
      try easy;
    now rewrite qmax_real, Abs.
Qed.

Theorem witness_sound net c witness : check_witness net c witness = Ok tt -> lower_bound_holds net c.
Proof.
  unfold check_witness. destruct (match witness with Null => true | _ => false end); intros H.
  { left. rewrite <- Q2R_zero. now destruct (qeq_spec (lower c) 0). }
  step H as _ _. step H as x _. step H as y _. step H as [X Y]%andb_true_iff. step H as Mask. step H as b B.
  step H as Apart. step H as [Low Steep]%andb_true_iff. right. exists (real_biases net b), (reals x), (reals y).
  assert (Domain : forall p boxes, existsb (inside (map (fun q => (Some q, Some q)) p)) boxes = true ->
                     exists box, In box boxes /\ in_box box (reals p)).
  { intros p boxes (box & ? & I)%existsb_exists. exists box. split; [easy|]. apply (inside_sound _ _ _ I). intros i.
    destruct (Nat.lt_ge_cases i (length p)); [|now rewrite nth_overflow by now rewrite map_length].
    rewrite (nth_mapped _ p i 0%Q) by easy. split; apply Rle_refl. }
  split; [|split; [split; [|split]|]].
  - intros Known k i. unfold read_biases in B. rewrite Known in B. injection B as <-.
    unfold real_biases, neuron_at, memo, of_list.
    change (@nil Q) with (map offset []). rewrite map_nth. destruct (Nat.ltb_spec i (length (nth k (layers net) []))).
    + now rewrite (nth_mapped _ _ _ (Build_neuron [] 0 false)).
    + rewrite nth_overflow by easy. symmetry. apply Q2R_zero.
  - apply Domain. now destruct (union c).
  - apply Domain. now destruct (union c).
  - intros i No. apply Rminus_diag_uniq. change (minus (reals x) (reals y) i = 0).
    rewrite <- difference_real, <- Q2R_zero.
    destruct (Nat.lt_ge_cases i (length (difference x y))) as [Hi|]; [|unfold reals; now rewrite nth_overflow].
    apply (proj1 (every_true _ _) Mask), orb_true_iff in Hi as [[]%member_spec|E]; [easy|].
    now apply Qeq_eqR, Qeq_bool_iff.
  - apply Qle_bool_iff, Qle_Rle in Low, Steep. apply negb_true_iff in Apart.
    match type of Apart with Qle_bool ?a _ = _ => destruct (qle_spec a 0) as [|Pos] end; [easy|].
    rewrite !Q2R_mult in Steep.
    rewrite !squared_norm_real, !exact_apply_real, !difference_real, ?exact_run_real, ?Q2R_zero in *.
    unfold exact_apply in Pos, Steep. rewrite !map_length in *.
    change (norm (input_norm c) _ _) with (distance c (reals x) (reals y)) in *.
    change (norm (output_norm c) _ _) with (change net c (real_biases net b) (reals x) (reals y)) in *.
    assert (0 <= distance c (reals x) (reals y)) by apply norm_nonneg.
    assert (0 <= change net c (real_biases net b) (reals x) (reals y)) by apply norm_nonneg.
    split; [nra|]. apply Rsqr_incr_0_var; [unfold Rsqr; lra|easy].
Qed.
