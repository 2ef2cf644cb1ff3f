(** The lower bound, from two points evaluated exactly or else enclosed: the counterpart of witness.py. *)

From Lip Require Export Claims.Reading Claims.Evaluation Rules.Convexity.

Definition difference (x y : list Q) : list Q :=
  let (u, v) := (of_list 0%Q x, of_list 0%Q y) in tabulate (Nat.max (length x) (length y)) (fun i => Qred (u i - v i)).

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

Definition squared_distance (c : claim) (x y : list Q) : Q :=
  squared_norm (input_norm c) (exact_apply (weighting c) (difference x y)).

Definition own_boxes (c : claim) : list (list interval) := match union c with [] => [hull c] | boxes => boxes end.

Definition admits (c : claim) (p : list Q) : bool :=
  existsb (fun box => is_in box p) (own_boxes c) &&
  match around c with
  | Some (centre, radius) => Qle_bool 0 radius && Qle_bool (squared_distance c p centre) (radius * radius)
  | None => true
  end.

Definition stored_biases (net : network) (k : nat) : nat -> real := offset (layer_at net k).

Definition read_biases (net : network) (witness : json) : result (nat -> nat -> real) :=
  match biases_known net, optional_field witness "biases" with
  | false, Some v =>
      do items <- sequence_of (length (layers net)) v;
      do lists <- each (fun p => numbers (neurons (fst p)) (snd p)) (combine (layers net) items);
      Ok (memo (length lists) (fun k => of_list (Exact 0) (map Exact (nth k lists []))))
  | _, _ => Ok (stored_biases net)
  end.

(** Encloses C (u - v). *)
Definition output_change (c : claim) (u v : list blur) : nat -> blur :=
  let '(a, b, rows) := (of_list (0, 0)%Q u, of_list (0, 0)%Q v, of_list [] (outputs c)) in
  affine_map (length (outputs c)) (fun i => exact_row (rows i)) (fun _ => Exact 0)
    (tabulate (Nat.max (length u) (length v)) (fun i => (Qred (fst (a i) - fst (b i)), Qred (snd (a i) + snd (b i))))).

Definition check_witness (A : answers) (net : network) (c : claim) (witness : json) : result unit :=
  if match witness with Null => true | _ => false end
  then require Qeq_bool (lower c) 0 else "a lower bound needs a witness"; Ok tt else
  do _ <- record witness ["x"; "y"]%string (if biases_known net then [] else ["biases"%string]);
  do x <- numbers (inputs net) (field witness "x");
  do y <- numbers (inputs net) (field witness "y");
  require admits c x && admits c y else "a point of the witness lies outside the domain";
  let d := difference x y in
  let (moved, varies) := (of_list 0%Q d, member (inputs net) (varying c)) in
  require every (length d) (fun i => varies i || Qeq_bool (moved i) 0)
    else "the witness's points differ in a masked input";
  do b <- read_biases net witness;
  let f := evaluator A net b (length (layers net)) in
  do u <- f x;
  do v <- f y;
  let (apart, changes) := (squared_distance c x y, output_change c u v) in
  let at_least := tabulate (length (outputs c)) (fun i => let e := changes i in qmax (qabs (fst e) - snd e) 0) in
  require negb (Qle_bool apart 0) else "the witness's two points are equal";
  require Qle_bool 0 (lower c) && Qle_bool (lower c * lower c * apart) (squared_norm (output_norm c) at_least)
    else "the witness does not attain the lower bound";
  Ok tt.

Lemma reals_tabulate n f i : reals (tabulate n f) i = if (i <? n)%nat then Q2R (f i) else 0.
Proof. unfold reals. rewrite nth_tabulate. destruct (i <? n)%nat; [easy|apply Q2R_zero]. Qed.

Lemma difference_real x y : reals (difference x y) = minus (reals x) (reals y).
Proof.
  extensionality i. unfold difference. rewrite reals_tabulate. unfold minus, reals, of_list.
  destruct (Nat.ltb_spec i (Nat.max (length x) (length y))); [now autorewrite with real|]. rewrite !nth_overflow by lia.
  lra.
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

Lemma squared_distance_real c x y :
  Q2R (squared_distance c x y) = distance c (reals x) (reals y) * distance c (reals x) (reals y).
Proof.
  unfold squared_distance. rewrite squared_norm_real, exact_apply_real, difference_real. unfold exact_apply.
  now rewrite map_length.
Qed.

Lemma admits_sound c p : admits c p = true -> in_domain c (own_boxes c) (reals p).
Proof.
  intros [(box & ? & I)%existsb_exists B]%andb_true_iff. split.
  - eauto using is_in_true.
  - intros centre radius E. rewrite E in B. apply andb_true_iff in B as [R%Qle_bool_iff%Qle_Rle D%Qle_bool_iff%Qle_Rle].
    rewrite squared_distance_real, Q2R_mult in D. rewrite Q2R_zero in R. now apply Rsqr_incr_0_var.
Qed.

Lemma output_change_near c u v f g i : all_near u f -> all_near v g ->
  near (output_change c u v i) (apply (outputs c) (minus f g) i).
Proof.
  intros U V. unfold apply. rewrite <- exact_row_real, <- Rplus_0_r, <- Q2R_zero.
  apply (affine_map_near _ (fun i => exact_row (nth i (outputs c) [])) (fun _ => Exact 0)). intros j.
  generalize (U j) (V j). rewrite nth_tabulate. unfold near, minus, of_list in *.
  destruct (Nat.ltb_spec j (Nat.max (length u) (length v))); [|rewrite !nth_overflow by lia]; cbn [fst snd];
    autorewrite with real; rewrite !abs_le; lra.
Qed.

Theorem witness_sound A net c witness : true_answers A -> check_witness A net c witness = Ok tt ->
  lower_bound_holds net c.
Proof.
  intros True. unfold check_witness. destruct (match witness with Null => true | _ => false end); intros H.
  { left. rewrite <- Q2R_zero. now destruct (qeq_spec (lower c) 0). }
  step H as _ _. step H as x _. step H as y _. step H as [X%admits_sound Y%admits_sound]%andb_true_iff. step H as Mask.
  step H as b B. step H as u U%(evaluator_near _ _ _ _ True). step H as v V%(evaluator_near _ _ _ _ True).
  step H as Apart%negb_true_iff. step H as [Low%Qle_bool_iff%Qle_Rle Steep%Qle_bool_iff%Qle_Rle]%andb_true_iff. right.
  set (biases k i := real_value (b k i)). exists biases, (reals x), (reals y). split; [|split; [split; [|split]|]].
  - intros Known k i. unfold read_biases in B. rewrite Known in B. now injection B as <-.
  - exact X.
  - exact Y.
  - intros i No. apply Rminus_diag_uniq. change (minus (reals x) (reals y) i = 0).
    rewrite <- difference_real, <- Q2R_zero.
    destruct (Nat.lt_ge_cases i (length (difference x y))) as [Hi|]; [|unfold reals; now rewrite nth_overflow].
    apply (proj1 (every_true _ _) Mask), orb_true_iff in Hi as [[]%member_spec|E]; [easy|].
    now apply Qeq_eqR, Qeq_bool_iff.
  - destruct (qle_spec (squared_distance c x y) 0) as [|Pos]; [easy|]. clear Apart.
    rewrite !Q2R_mult, squared_norm_real in Steep. rewrite ?squared_distance_real, ?Q2R_zero in *.
    set (l := tabulate _ _) in Steep. assert (0 <= distance c (reals x) (reals y)) by apply norm_nonneg. split; [nra|].
    apply Rle_trans with (norm (output_norm c) (length l) (reals l));
      [apply Rsqr_incr_0_var; [unfold Rsqr; lra|apply norm_nonneg]|].
    unfold l at 1, tabulate. rewrite map_length, seq_length. apply norm_monotone. intros i Hi%Nat.ltb_lt.
    unfold l. rewrite reals_tabulate, Hi, qmax_real, Q2R_minus, qabs_real, Q2R_zero.
    generalize (output_change_near c u v _ _ i U V). unfold near, evaluate, biases. clear. cases; lra.
Qed.
