(** The layer-by-layer leaf, the counterpart of ellipsoid.py: an ellipsoid is passed from each layer to the next. *)

From Lip Require Export Algebra.Advance.

(** * The first and the last ellipsoid *)

Fixpoint smallest (n : nat) (d : nat -> Z) : Z :=
  match n with O => 1 | 1%nat => d O | S k => Z.min (smallest k d) (d k) end.

Definition first_scale (kind : norm_kind) (b : Z) (n : nat) (d : nat -> Z) : Q :=
  match kind with
  | Linf => fixed_point (zsum n (fun j => Z.shiftl 1 (b + b) / d j + 1)%Z) (b + b)
  | _ => 1 # Z.to_pos (smallest n d)
  end.

Lemma smallest_spec n d : (forall i, 1 <= d i)%Z -> (1 <= smallest n d)%Z /\ forall i, (i < n)%nat ->
  (smallest n d <= d i)%Z.
Proof.
  intros D. induction n as [|n [One Below]]; [now split|]. pose proof (D n). destruct n.
  - split; [easy|]. intros [|i] ?; simpl; lia.
  - change (smallest (S (S n)) d) with (Z.min (smallest (S n) d) (d (S n))). split; [lia|]. intros i I.
    destruct (Nat.eq_dec i (S n)) as [->|]; [|specialize (Below i)]; lia.
Qed.

Lemma first_encloses kind b n d t : (0 <= b)%Z -> (forall i, 1 <= d i)%Z -> norm kind n t <= 1 ->
  encloses n (Diagonal d) (Q2R (first_scale kind b n d)) t.
Proof.
  intros Hb D Ball. set (y := fun i => t i * t i / IZR (d i)).
  assert (Y : forall i, 1 <= IZR (d i) /\ y i * IZR (d i) = t i * t i /\ 0 <= y i).
  { intros i. pose proof (IZR_le _ _ (D i)). assert (y i * IZR (d i) = t i * t i) by (unfold y; field; lra). nra. }
  enough (Scale : sum n y <= Q2R (first_scale kind b n d)).
  { split; [eapply Rle_trans; [apply sum_nonneg; intros; apply Y|apply Scale]|intros i j _ _;
      apply diagonal_symmetric|].
    intros g. cbn [matrix_of]. rewrite quadratic_diagonal.
    assert (Terms : forall i, 0 <= IZR (d i) * g i * g i) by (intros i; specialize (Y i); nra).
    eapply Rle_trans; [|apply Rmult_le_compat_r, Scale; now apply sum_nonneg]. apply cauchy. intros i _.
    destruct (Y i) as (_ & E & ?). repeat split; try easy. apply (f_equal (Rmult (g i * g i))) in E. lra. }
  assert (Round : norm L2 n t <= 1 -> sum n y <= Q2R (1 # Z.to_pos (smallest n d))).
  { intros [_ Two]%norm_two_le. destruct (smallest_spec n d D) as [One Below]. unfold Q2R. cbn [Qnum Qden].
    rewrite Z2Pos.id by lia. apply IZR_le in One. apply Rmult_le_reg_r with (IZR (smallest n d)); [lra|].
    rewrite Rmult_assoc, Rinv_l, <- sum_scale_r by lra. eapply Rle_trans; [|apply Two].
    apply sum_le. intros i ?%Below%IZR_le. specialize (Y i). nra. }
  destruct kind; [|now apply Round|apply Round; pose proof (norm_two_one n t); lra].
  assert (T : 0 < two (b + b)) by (apply two_pos; lia). cbn [first_scale]. rewrite fixed_point_real, zsum_real by lia.
  apply Rmult_le_reg_r with (1 := T). unfold Rdiv at 1. rewrite Rmult_assoc, Rinv_l, Rmult_1_r, <- sum_scale_r by lra.
  apply sum_le. intros i I. rewrite plus_IZR. eapply Rle_trans; [|apply below_quotient; specialize (D i); lia].
  rewrite shiftl_real by lia. pose proof (Rle_trans _ _ _ (norm_entry Linf n t i I) Ball) as ?%abs_le.
  destruct (Y i) as (? & _). assert (0 < / IZR (d i)) by (apply Rinv_0_lt_compat; lra).
  assert (t i * t i <= 1) by nra. assert (0 < two (b + b) * / IZR (d i)) by nra. unfold y, Rdiv. nra.
Qed.

(** The square of the norm is at most the scale times this. *)
Definition radius (kind : norm_kind) (n : nat) (e : ellipsoid) : result Z :=
  match kind, e with
  | Linf, _ | L2, Diagonal _ => Ok (zmax n (fun i => matrix_of e i i))
  | L1, Diagonal d => Ok (zsum n d)
  | _, Dense _ => Rejected "the last form must be diagonal for this norm"
  end.

Lemma radius_sound kind n e scale w r bound : encloses n e scale w -> radius kind n e = Ok r ->
  0 <= bound -> scale * IZR r <= bound * bound -> norm kind n w <= bound.
Proof.
  intros Enc H Sign B. pose proof (scale_nonneg _ _ _ _ Enc) as Pos.
  assert (Max : forall i, (i < n)%nat -> IZR (matrix_of e i i) <= IZR (zmax n (fun i => matrix_of e i i)))
    by (intros; now apply IZR_le, (zmax_ge n (fun i => matrix_of e i i))).
  destruct kind; [|destruct e as [d|]; [|easy]..]; injection H as <-.
  - apply norm_inf_le. split; [easy|]. intros i I. pose proof (encloses_entry _ _ _ _ i Enc I). specialize (Max i I).
    assert (w i * w i <= bound * bound) by nra. cases; nra.
  - apply norm_two_le. split; [easy|]. pose proof (enclosure _ _ _ _ Enc w) as H. cbn [matrix_of] in *.
    rewrite quadratic_diagonal in H. set (top := IZR (zmax _ _)) in *. fold (pairing n w w).
    assert (W : weighed n d w <= top * pairing n w w).
    { unfold pairing. one_sum. apply sum_le. intros i I%Max. unfold diagonal in I. rewrite Nat.eqb_refl in I. nra. }
    assert (N : 0 <= pairing n w w) by apply squares_nonneg. apply (Rmult_le_compat_l scale) in W; [|easy].
    apply (Rmult_le_compat_r (pairing n w w)) in B; [|easy]. nra.
  - pose proof (enclosure _ _ _ _ Enc (fun i => if Rle_dec 0 (w i) then 1 else -1)) as H. cbn [matrix_of] in H.
    rewrite quadratic_diagonal in H.
    replace (pairing _ _ w) with (norm L1 n w) in H by (apply sum_ext; intros; cases; lra).
    replace (weighed _ _ _) with (IZR (zsum n d)) in H by (rewrite zsum_real; apply sum_ext; intros; cases; lra). nra.
Qed.

Definition layers_leaf : leaf := fun P G X node =>
  do _ <- record node ["rule"; "bound"; "bits"; "factor_bits"; "start"; "steps"]%string ["sealed"]%string;
  do factor_bits <- integer 0 max_bits (field node "factor_bits");
  do hints <- read_sealed node;
  do bound <- number (field node "bound");
  do b <- integer 16 max_bits (field node "bits");
  do start <- read_numbers (dimension P) 1 (field node "start");
  do steps <- sequence (field node "steps");
  let first := {| order := dimension P; form := Plain (Diagonal start); ahead := links P G X b; paid := start;
                  scale := first_scale (norm_in P) b (dimension P) start; unused := hints |} in
  do last <- advance_all b (b + bits P) factor_bits first steps;
  require (length (ahead last) =? 0)%nat else "the steps end before the last layer";
  do r <- radius (if (count G =? 1)%nat then Linf else norm_out P) (count G) (of_units (form last));
  require Qle_bool 0 bound && Qle_bool (scale last * inject_Z r) (bound * bound)
    else "the last form exceeds the leaf's bound";
  require (length (unused last) =? 0)%nat else "a sealed leaf has a matrix too many";
  Ok bound.

Theorem layers_leaf_sound : sound_leaf layers_leaf.
Proof.
  intros P G X node proved WF H s L. unfold layers_leaf in H. pose proof (bits_large P WF).
  step H as ? _. step H as factor_bits _. step H as ? _. step H as bound _. step H as b B%integer_ok.
  step H as start Start. step H as steps _. step H as last Steps. step H as End%Nat.eqb_eq%length_zero_iff_nil.
  step H as r Radius. step H as [Sign Bound]%andb_prop. step H as _. injection H as <-.
  apply (advance_all_sound b (b + bits P) factor_bits) with (n := count G) (goal := row_value P G (se s (depth P))) in
  Steps; try lia.
  - destruct Steps as (w & Enc%outlines_units & Leads). rewrite End in Leads. destruct Leads as [Order Same].
    rewrite Order in Enc, Same. apply (encloses_ext _ _ _ _ _ Same) in Enc.
    destruct (qle_spec 0 bound) as [Pos|], (qle_spec (scale last * inject_Z r) (bound * bound)) as [Small|]; try easy.
    autorewrite with real in Pos, Small. pose proof (radius_sound _ _ _ _ _ _ _ Enc Radius Pos Small) as N.
    unfold goal_value. destruct (Nat.eqb_spec (count G) 1); [|easy].
    eapply Rle_trans; [apply Rle_abs|]. eapply Rle_trans; [apply norm_entry|apply N]. lia.
  - exists (st s). split; [|apply links_lead; easy || lia].
    apply first_encloses; [lia|apply (read_numbers_ok _ _ _ _ Start)|apply (in_ball _ _ _ _ L)].
Qed.
