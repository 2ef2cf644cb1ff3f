(** The semidefinite leaf over the unstable units: the counterpart of unstable/leaf.py, argued in unstable.md.

    If the scaled matrix M has a norm below 1, the unstable units' terms cancel, and that leaves
    Σ (scale_k o_k)² <= Σ (scale_i t_i)² plus the cost of the errors. *)

From Lip Require Export Unstable.Cuts Unstable.Scaling.
From Lip Require Import Base.Rationals Algebra.Psd Rules.Spectral.

Fixpoint qfold (op : Q -> Q -> Q) (n : nat) (f : nat -> Q) : Q :=
  match n with O => 0%Q | S k => Qred (op (qfold op k f) (f k)) end.

(** The squared output norm is at most this, times Σ (scale_k o_k)². *)
Definition leaving_factor (kind : norm_kind) (n : nat) (scales : nat -> Z) : Q :=
  qfold (match kind with L1 => Qplus | _ => qmax end) n (fun k => / inject_Z (scales k * scales k))%Q.

(** At least Σ (scale_i t_i)². *)
Definition entering_squares (kind : norm_kind) (n : nat) (scales : nat -> Z) : Z :=
  (match kind with Linf => zsum | _ => zmax end) n (fun i => scales i * scales i)%Z.

Definition read_scales (n : nat) (v : json) : result (nat -> Z) :=
  do items <- sequence_of n v; do scales <- each (integer 1 (2 ^ 62)) items; Ok (of_list 1%Z scales).

Definition unstable_leaf : leaf := fun P G X node =>
  do _ <- record node ["rule"; "bound"; "bits"; "factor_bits"; "directions"; "units"; "rows"]%string
                      ["cuts"; "sealed"]%string;
  do level <- number (field node "bound");
  do b <- integer 16 max_bits (field node "bits");
  do p <- integer 16 62 (field node "factor_bits");
  do hints <- read_sealed node;
  let cuts := optional_field node "cuts" in
  let (units, free) := (unstable_units P X, chosen (free_directions P G)) in
  let constant := any_fixed P G || if cuts then true else false in
  let (m, directions) := (chosen units, free + if constant then 1 else 0)%nat in
  require is_cube (norm_in P) || negb constant || (free =? 0)%nat
    else "only the cube has faces with free directions";
  do by_direction <- read_scales directions (field node "directions");
  do by_unit <- read_scales m (field node "units");
  do by_row <- read_scales (count G) (field node "rows");
  let (order, columns) := (m + count G, directions + m)%nat in
  require (Z.of_nat order <=? max_order)%Z && (Z.of_nat order * Z.of_nat columns <=? 2 ^ 28)%Z
    else "the leaf has too many unstable units";
  do injected <- match cuts with Some cuts => read_cuts P G X b cuts | None => Ok no_injection end;
  let (M, E) := tangent_matrix P G X b directions injected in
  let cost := fixed_point (error_cost p order (join m by_unit by_row) E) (b + b) in
  let leaving := (inject_Z (entering_squares (norm_in P) directions by_direction) + cost)%Q in
  require Qle_bool 0 level && Qle_bool (leaving * leaving_factor (norm_out P) (count G) by_row) (level * level)
    else "the scales do not give the leaf's bound";
  let radii := join directions (fun _ => one P)
    (fun q => slope_swing (X (fst (choice units q)) (snd (choice units q)))) in
  do unused <- contracts b (bits P) p order columns M radii (join m by_unit by_row)
    (join directions by_direction by_unit) hints;
  require (if unused then true else false) else "a sealed leaf has a matrix too many";
  Ok level.

Lemma scales_positive n v scales i : read_scales n v = Ok scales -> (0 < scales i)%Z.
Proof.
  intros H. step H as items _. step H as found F%each_ok. injection H as <-. unfold of_list. revert i.
  induction F as [|? ? ? ? ?%integer_ok]; intros [|i]; simpl; auto; lia.
Qed.

Lemma leaving_bounds kind n scales o : (forall k, 0 < scales k)%Z ->
  0 <= Q2R (leaving_factor kind n scales) /\
  norm kind n o * norm kind n o <= scaled_squares n scales o * Q2R (leaving_factor kind n scales).
Proof.
  intros Positive. pose proof (fun k => IZR_lt _ _ (Positive k)) as Pos. unfold leaving_factor.
  set (f k := (/ inject_Z (scales k * scales k))%Q).
  assert (F : forall k, Q2R (f k) = / IZR (scales k) * / IZR (scales k)).
  { intros k. unfold f. rewrite Q2R_inv, Q2R_inject, mult_IZR, Rinv_mult; [easy|]. specialize (Positive k).
    unfold Qeq. simpl. nia. }
  assert (Two : 0 <= Q2R (qfold qmax n f) /\ squares n o <= scaled_squares n scales o * Q2R (qfold qmax n f)).
  { unfold squares, scaled_squares. induction n as [|n [A B]]; cbn [qfold sum]; [rewrite Q2R_zero; lra|].
    rewrite Q2R_red, qmax_real, F. pose proof (squares_nonneg n (fun i => IZR (scales i) * o i)) as S. cbv beta in S.
    split; [cases; lra|]. rewrite Rmult_plus_distr_r. apply Rplus_le_compat.
    - eapply Rle_trans; [apply B|]. apply Rmult_le_compat_l; [easy|apply Rmax_l].
    - eapply Rle_trans; [|apply Rmult_le_compat_l; [apply Rle_0_sqr|apply Rmax_r]]. right. field. specialize (Pos n).
      lra. }
  rewrite <- norm_squared in Two. destruct kind; [|easy|].
  - pose proof (norm_inf_two n o). pose proof (norm_nonneg Linf n o). split; nra.
  - replace (Q2R _) with (squares n (fun k => / IZR (scales k))).
    2: { clear Two. unfold squares. induction n; cbn [qfold sum]; [now rewrite Q2R_zero|].
         now rewrite Q2R_red, Q2R_plus, IHn, F. }
    split; [apply squares_nonneg|].
    replace (scaled_squares _ _ _) with (squares n (fun k => IZR (scales k) * Rabs (o k)))
      by (apply sum_ext; intros; cases; lra).
    rewrite <- !norm_squared.
    pose proof (cauchy_schwarz n (fun k => IZR (scales k) * Rabs (o k)) (fun k => / IZR (scales k))) as C.
    replace (sum n _) with (norm L1 n o) in C by (apply sum_ext; intros k _; field; specialize (Pos k); lra).
    pose proof (Rmult_le_compat _ _ _ _ (norm_nonneg _ _ _) (norm_nonneg _ _ _) C C). lra.
Qed.

Lemma entering_bounds P G X s (constant : bool) scales : lies_in P G X s ->
  let free := chosen (free_directions P G) in
  is_cube (norm_in P) || negb constant || (free =? 0)%nat = true ->
  let n := (free + if constant then 1 else 0)%nat in
  scaled_squares n scales (free_part P G s) <= IZR (entering_squares (norm_in P) n scales).
Proof.
  intros L free Face n. pose proof (free_part_small P G X s L) as Small. set (t := free_part P G s) in *.
  assert (Ball : norm_in P <> Linf -> squares n t <= 1).
  { intros Kind. destruct (in_ball _ _ _ _ L) as [Ball _]. unfold n. destruct constant.
    - destruct (Nat.eqb_spec free 0) as [E|]; [rewrite E|now destruct (norm_in P)]. generalize (Small O).
      unfold squares. simpl.
      cases; nra.
    - assert (Two : norm L2 (dimension P) (st s) <= 1)
        by (destruct (norm_in P); [easy..|eapply Rle_trans; [apply norm_two_one|easy]]).
      apply norm_two_le in Two as [_ Two]. rewrite Nat.add_0_r.
      replace (squares _ _) with (sum_over (free_directions P G) (fun j => st s j * st s j))
        by (apply sum_ext; intros; unfold t, free_part; now rewrite join_left).
      unfold free_directions. rewrite sum_picked. rewrite Rmult_1_r in Two. eapply Rle_trans; [|apply Two].
      apply sum_le.
      intros j _. destruct (fixed G j); nra. }
  assert (Largest : squares n t <= 1 -> scaled_squares n scales t <= IZR (zmax n (fun i => scales i * scales i)%Z)).
  { set (f i := (scales i * scales i)%Z). pose proof (IZR_le _ _ (zmax_nonneg n f)). intros.
    apply Rle_trans with (IZR (zmax n f) * squares n t); [|nra]. unfold squares. rewrite <- sum_scale. apply sum_le.
    intros i B%(zmax_ge n f)%IZR_le. unfold f at 1 in B. rewrite mult_IZR in B.
    apply (Rmult_le_compat_r _ _ _ (Rle_0_sqr (t i))) in B. unfold Rsqr in B. lra. }
  destruct (norm_in P); [|now apply Largest, Ball..]. unfold entering_squares. rewrite zsum_real. apply sum_le.
  intros i _. rewrite mult_IZR. assert (t i * t i <= 1) by (generalize (Small i); cases; nra).
  pose proof (Rle_0_sqr (IZR (scales i))). unfold Rsqr in *. nra.
Qed.

Lemma scaled_join n m f g u v :
  scaled_squares (n + m) (join n f g) (join n u v) = scaled_squares n f u + scaled_squares m g v.
Proof.
  unfold scaled_squares. rewrite sum_split. f_equal; apply sum_ext; intros; now rewrite ?join_right, ?join_left.
Qed.

Theorem unstable_leaf_sound : sound_leaf unstable_leaf.
Proof.
  intros P G X node bound WF H s L. pose proof (bits_large P WF). step H as _ _. step H as level _.
  step H as b Hb%integer_ok. step H as p Hp%integer_ok. step H as hints _. cbv beta iota zeta in H.
  set (constant := any_fixed P G || _) in H. step H as Face. step H as by_direction Directions.
  step H as by_unit Units. step H as by_row Rows. step H as _. step H as I Cuts.
  set (directions := (chosen (free_directions P G) + if constant then 1 else 0)%nat) in *.
  assert (exists shift added e extra, changes P G X b s directions I shift added e extra)
    as (shift & added & e & extra & C).
  { destruct (optional_field node "cuts"); [|injection Cuts as <-; do 4 eexists; now apply nothing_changes].
    unfold directions, constant. rewrite orb_true_r. eapply read_cuts_change; eauto. }
  apply (tangent_rows P G X b s WF L ltac:(lia) constant) in C.
  2: { intros [None _]%orb_false_elim j J. generalize (proj1 (some_false _ _) None j J). now destruct (fixed G j). }
  fold directions in C. destruct (tangent_matrix _ _ _ _ _ _) as [M E].
  destruct C as (values & columns & o & Near & Sector & Goal).
  step H as [Level%Qle_bool_iff%Qle_Rle Square%Qle_bool_iff%Qle_Rle]%andb_prop. step H as unused Test. step H as _.
  injection H as <-.
  eapply (contracts_sound _ _ _ _ _ _ _ _ _ E _ _ (join directions (free_part P G s) values)) in Test;
    [|lia..|exact Near|].
  - rewrite !scaled_join in Test. pose proof (entering_bounds P G X s constant by_direction L Face) as Entering.
    destruct (leaving_bounds (norm_out P) (count G) by_row o (fun i => scales_positive _ _ _ i Rows))
      as [Factor Leaving].
    autorewrite with real in Level, Square. rewrite fixed_point_real, two_plus in Square by lia.
    eapply Rle_trans; [apply Goal|]. apply Rsqr_incr_0_var; [|easy]. eapply Rle_trans; [apply Leaving|].
    eapply Rle_trans; [|apply Square]. apply Rmult_le_compat_r; [easy|]. cbv zeta in Entering.
    fold directions in Entering. lra.
  - intros c Hc. unfold join. destruct (Nat.ltb_spec c directions).
    + split; [apply lt_IZR; rewrite one_real by easy; apply two_pos; lia|].
      split; [eapply scales_positive; eauto|]. rewrite one_real by easy. lra.
    + split; [apply Z.ltb_lt, unstable_unit; lia|]. split; [eapply scales_positive; eauto|apply Sector; lia].
Qed.
