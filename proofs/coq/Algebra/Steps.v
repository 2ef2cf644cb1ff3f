(** The steps that cross a link, each with its proof of [dominated]: [_sparse_step] and [_dense_step] of ellipsoid.py.
    *)

From Lip Require Export Algebra.Ellipsoids.

(** * Schur's test, with weights p > 0 *)

Definition sparse_step (b : Z) (l : link) (d p : nat -> Z) (shift : Z) : nat -> Z :=
  let sizes := pack (rows l) (fun i => absolute (map_row l i)) in
  let q := vecmat (columns l) (rows l) p sizes in
  let steep := steep l (Diagonal d) in
  let loads := matvec sizes (fun j => q j * steep j)%Z in
  let charge := charge b l (Diagonal d) in
  memo (rows l) (fun i => up (loads i / p i + 1 + charge i) shift).

Lemma entry_absolute r j : Rabs (IZR (entry r j)) <= IZR (entry (absolute r) j).
Proof.
  rewrite <- abs_IZR. apply IZR_le. unfold entry. induction r as [|[k c] r IH]; simpl; [lia|].
  fold (absolute r). destruct (k =? j)%nat; simpl; lia.
Qed.

Lemma below_quotient n p : (0 < p)%Z -> IZR n / IZR p <= IZR (n / p) + 1.
Proof.
  intros P. pose proof (Z.mul_succ_div_gt n p P) as H%IZR_lt. rewrite mult_IZR, succ_IZR in H. apply IZR_lt in P.
  assert (IZR n / IZR p * IZR p = IZR n) by (field; lra). nra.
Qed.

Theorem sparse_dominated b l d p shift : fits (rows l) (columns l) (map_row l) -> (forall i, 0 < p i)%Z ->
  (0 <= shift)%Z ->
  dominated b l (Diagonal d) shift (Diagonal (sparse_step b l d p shift)).
Proof.
  intros Fits Positive Shift. split; [intros i j _ _; apply diagonal_symmetric|]. intros slopes g A.
  eapply Rle_trans; [apply Rplus_le_compat_r, steepest_worst, A|]. cbn [matrix_of]. rewrite quadratic_diagonal.
  unfold sparse_step, memo, vecmat, matvec. cbn [row_at]. set (sizes := fun i => absolute (map_row l i)).
  set (q := combination _ _ _ _).
  set (loads := fun j => (q j * _)%Z). set (y := fun i => g i * g i / IZR (p i)).
  assert (Sizes : fits (rows l) (columns l) sizes) by (intros i I; unfold sizes, absolute; rewrite ascending_map; auto).
  apply Rle_trans with (pairing (columns l) (pulled (rows l) sizes y) (reals loads)
    + weighed (rows l) (charge b l (Diagonal d)) g).
  - apply Rplus_le_compat_r, sum_le. intros j J%Nat.ltb_lt. unfold reals, loads. rewrite mult_IZR.
    pose proof (steep_nonneg l (Diagonal d) j). set (u := pulled _ (map_row l) g j).
    enough (u * u <= IZR (q j) * pulled (rows l) sizes y j) by nra.
    unfold q, combination. rewrite J, zsum_real. apply cauchy. intros i _. rewrite mult_IZR.
    pose proof (entry_absolute (map_row l i) j) as E%abs_le. fold (sizes i) in E. pose proof (IZR_lt _ _ (Positive i)).
    assert (Y : IZR (p i) * y i = g i * g i) by (unfold y; field; lra). assert (0 <= y i) by nra.
    set (a := IZR (entry (sizes i) j)) in *. set (c := IZR (entry (map_row l i) j)) in *.
    assert (c * c <= a * a) by nra.
    repeat split; [nra..|]. replace (_ * (y i * a)) with (g i * g i * (a * a)) by (rewrite <- Y; lra).
    eapply Rle_trans; [|apply Rmult_le_compat_l with (r1 := c * c); [apply Rle_0_sqr|easy]]. lra.
  - rewrite <- pairing_pulled by easy. unfold pairing, weighed. one_sum. apply sum_le. intros i _. fold (sizes i).
    set (n := (_ + _)%Z). pose proof (up_ge n shift Shift) as Up. unfold n at 1 in Up. rewrite !plus_IZR in Up.
    pose proof (below_quotient (zdot (sizes i) loads) _ (Positive i)) as Q. rewrite zdot_real in Q.
    fold (reals loads) in Q.
    pose proof (Rle_0_sqr (g i)). unfold y, Rsqr, Rdiv in *.
    assert (B : rdot (sizes i) (reals loads) * / IZR (p i) + IZR (charge b l (Diagonal d) i)
      <= IZR (up n shift) * two shift) by lra.
    apply (Rmult_le_compat_l (g i * g i)) in B; [lra|easy].
Qed.

(** * Dense steps. Each gives a block that must be semidefinite. *)

Definition corner (charge : nat -> Z) (shift : Z) (after product : matrix) : matrix :=
  fun i j => (Z.shiftl (after i j) shift - product i j - diagonal charge i j)%Z.

Lemma corner_symmetric n charge shift after product :
  is_symmetric n after -> is_symmetric n product -> is_symmetric n (corner charge shift after product).
Proof. intros A B i j I J. unfold corner. now rewrite (A i j), (B i j), diagonal_symmetric. Qed.

Lemma quadratic_corner n charge shift after product g : (0 <= shift)%Z ->
  quadratic n (corner charge shift after product) g
    = two shift * quadratic n after g - quadratic n product g - weighed n charge g.
Proof. intros. unfold corner. now rewrite !quadratic_minus, quadratic_shiftl, quadratic_diagonal. Qed.

(** Most lower slopes are 0, and their entries are dropped. *)
Fixpoint times_columns (f : nat -> Z) (r : zrow) : zrow :=
  match r with
  | [] => []
  | (j, c) :: r => if is_zero (f j) then times_columns f r else (j, c * f j)%Z :: times_columns f r
  end.

Lemma times_columns_ascends f n r : forall first start,
  (start <= first)%nat -> ascending first n r = true -> ascending start n (times_columns f r) = true.
Proof.
  induction r as [|[j c] r IH]; [easy|]. intros first start Le [J A]%ascending_cons. cbn [times_columns].
  destruct is_zero; [|apply ascending_cons; split]; try apply (IH (S j)); easy || lia.
Qed.

Lemma entry_times_columns f r j : entry (times_columns f r) j = (f j * entry r j)%Z.
Proof.
  unfold entry. induction r as [|[k c] r IH]; simpl; [lia|]. unfold is_zero.
  destruct (Z.eqb_spec (f k) 0); simpl; rewrite IH; destruct (Nat.eqb_spec k j) as [->|]; simpl; nia.
Qed.

Definition unpacked (n : nat) (r : zrow) : nat -> Z := combination n 1 (fun _ => 1%Z) (fun _ => r).

Lemma unpacked_entry n r j : (j < n)%nat -> unpacked n r j = entry r j.
Proof. unfold unpacked, combination. intros ->%Nat.ltb_lt. cbn [zsum]. lia. Qed.

(** The link's weights times each of n vectors. *)
Definition through (l : link) (n : nat) (vectors : matrix) : matrix :=
  let known := parallel_rows n (rows l) (fun i => matvec (weights l) (vectors i)) in
  fun i k => if (k <? rows l)%nat && live l k then known i k else zdot (map_row l k) (vectors i).

Lemma through_sandwich l n vectors : through l n vectors = sandwich (map_row l) vectors.
Proof.
  extensionality i. extensionality k. unfold through, sandwich, map_row.
  destruct (Nat.ltb_spec k (rows l)), (live l k); try easy. now apply parallel_rows_entry.
Qed.

Lemma through_steady l n f vectors :
  through l n (fun i j => f j * vectors i j)%Z = sandwich (fun i => times_columns f (map_row l i)) vectors.
Proof.
  rewrite through_sandwich. extensionality i. extensionality k. unfold sandwich, is_zero.
  induction (map_row l k) as [|[j c] r IH]; [easy|]. cbn [times_columns zdot]. rewrite IH. unfold is_zero.
  destruct (Z.eqb_spec (f j) 0) as [->|]; cbn [zdot]; lia.
Qed.

(** From a diagonal form. *)
Definition plain_block (b : Z) (l : link) (d : nat -> Z) (shift : Z) (after : matrix) : triangle :=
  let steep := steep l (Diagonal d) in
  let charge := charge b l (Diagonal d) in
  let carried i := unpacked (columns l) (times_columns steep (map_row l i)) in
  triangle_of (rows l) (corner charge shift after (through l (rows l) carried)).

Theorem plain_dominated b l d shift after factor_bits hints rest :
  fits (rows l) (columns l) (map_row l) -> is_symmetric (rows l) after -> (0 <= shift)%Z ->
  require_psd factor_bits (plain_block b l d shift after) hints = Ok rest ->
    dominated b l (Diagonal d) shift (Dense after).
Proof.
  intros Fits Same Shift Psd. split; [easy|]. intros slopes g A. unfold plain_block in Psd.
  rewrite through_sandwich in Psd.
  set (m := diagonal (steep l (Diagonal d))). set (carried := fun i => unpacked _ _) in Psd.
  assert (M : is_symmetric (columns l) m) by (intros i j _ _; apply diagonal_symmetric).
  assert (Carried : forall i j, (i < rows l)%nat -> (j < columns l)%nat ->
                    IZR (carried i j) = act (columns l) m (reals (entry (map_row l i))) j).
  { intros. unfold carried, m. now rewrite unpacked_entry, entry_times_columns, act_diagonal, mult_IZR. }
  apply require_psd_quadratic with (x := g) in Psd; [|eauto using corner_symmetric, sandwich_symmetric].
  rewrite quadratic_corner, (quadratic_sandwich _ _ _ _ _ Fits M Carried) in Psd by easy.
  unfold m in Psd. rewrite quadratic_diagonal in Psd.
  pose proof (steepest_worst l d slopes (pulled (rows l) (map_row l) g) A). cbn [matrix_of]. lra.
Qed.

Definition undecided (l : link) (j : nat) : bool := (lower_slope l j <? upper_slope l j)%Z.

(** From a dense form, with a multiplier for each uncertain slope. The other columns get rows of zeros. *)
Definition full_block (b : Z) (l : link) (m : matrix) (multipliers : nat -> Z) (shift : Z) (after : matrix) :
  triangle :=
  let (r, c) := (rows l, columns l) in
  let open := memo c (undecided l) in
  let charge := charge b l (Dense m) in
  let steady n vectors := through l n (fun i j => lower_slope l j * vectors i j)%Z in
  let carried := steady c m in
  let pulls := memo c (fun j => multipliers j * (upper_slope l j - lower_slope l j))%Z in
  let pulled := memo r (fun i => unpacked c (times_columns pulls (map_row l i))) in
  let inner j k := if open j && open k then (diagonal (fun j => multipliers j + multipliers j) j k - m j k)%Z
    else 0%Z in
  let cross i j := if open j then (carried j i + pulled i j)%Z else 0%Z in
  triangle_of (c + r) (blocks c inner cross (corner charge shift after (steady r (fun i j => carried j i)))).

(** For the covector lower · u + d, where u = Wᵀg. *)
Theorem full_block_inequality b l m multipliers shift after factor_bits hints rest g d :
  fits (rows l) (columns l) (map_row l) -> is_symmetric (columns l) m -> is_symmetric (rows l) after ->
    (0 <= shift)%Z ->
  require_psd factor_bits (full_block b l m multipliers shift after) hints = Ok rest ->
  (forall j, (j < columns l)%nat -> undecided l j = false -> d j = 0) ->
  let u := pulled (rows l) (map_row l) g in
  quadratic (columns l) m (fun j => IZR (lower_slope l j) * u j + d j)
  + 2 * sum (columns l) (fun j => IZR (multipliers j) * (IZR (upper_slope l j - lower_slope l j) * u j - d j) * d j)
  + weighed (rows l) (charge b l (Dense m)) g <= two shift * quadratic (rows l) after g.
Proof.
  intros Fits M Same Shift Psd Decided u. unfold full_block, memo in Psd. rewrite !through_steady in Psd.
  set (r := rows l) in *. set (c := columns l) in *.
  set (steady := fun i => times_columns (lower_slope l) (map_row l i)) in Psd.
  set (carried := fun i j => sandwich steady m j i) in Psd.
  set (pulls := fun j => (multipliers j * _)%Z) in Psd.
  assert (Steady : fits r c steady) by (intros i I%Fits; now apply (times_columns_ascends _ _ _ 0)).
  assert (Carried : forall i j, (i < r)%nat -> (j < c)%nat -> IZR (carried i j) = act c m (reals (entry (steady i))) j).
  { intros i j I J. unfold carried, sandwich. rewrite zdot_real, (rdot_dense c _ _ _ (Steady i I)).
    apply sum_ext. intros. apply Rmult_comm. }
  assert (Pulled : forall f j, pulled r (fun i => times_columns f (map_row l i)) g j = IZR (f j) * u j).
  { intros. unfold u, pulled. one_sum. apply sum_ext. intros. rewrite entry_times_columns, mult_IZR. lra. }
  set (x := fun j => - d j).
  assert (Zero : forall j, (j < c)%nat -> undecided l j = false -> x j = 0).
  { intros j J E. unfold x. rewrite Decided by easy. lra. }
  apply require_psd_quadratic with (x := fun i => if (i <? c)%nat then x i else g (i - c)%nat) in Psd.
  2: { apply blocks_symmetric; [|eauto using corner_symmetric, sandwich_symmetric].
       intros j k J K. now rewrite andb_comm, diagonal_symmetric, (M j k). }
  rewrite quadratic_blocks, quadratic_corner, (quadratic_sandwich _ _ _ _ _ Steady M Carried) in Psd by easy.
  replace (quadratic c _ x) with (weighed c (fun j => multipliers j + multipliers j)%Z x - quadratic c m x) in Psd.
  2: { rewrite <- quadratic_diagonal, <- quadratic_minus. apply sum_ext. intros j J. apply sum_ext. intros k K.
       destruct (undecided l j) eqn:E; [destruct (undecided l k) eqn:F; [easy|rewrite (Zero k)]|rewrite (Zero j)];
         easy || lra. }
  replace (pairing r g _) with (pairing c x (act c m (pulled r steady g)) + sum c (fun j => IZR (pulls j) * u j * x j))
    in Psd.
  2: { rewrite <- (pairing_carried _ _ _ _ _ Steady M Carried), !pairing_swap. unfold pairing. one_sum.
       apply sum_ext. intros j J. destruct (undecided l j) eqn:E; [|rewrite (Zero j) by easy; lra].
       rewrite <- Pulled, <- Rmult_plus_distr_r. f_equal. unfold pulled, reals. one_sum. apply sum_ext. intros i _.
       rewrite E, plus_IZR, unpacked_entry by easy. unfold carried. lra. }
  rewrite (quadratic_ext c m _ (fun j => pulled r steady g j - x j)), quadratic_difference
    by (try easy; intros; unfold steady, x; rewrite Pulled; lra).
  enough (weighed c (fun j => multipliers j + multipliers j)%Z x + 2 * sum c (fun j => IZR (pulls j) * u j * x j)
          = - 2 * sum c (fun j => IZR (multipliers j) * (IZR (upper_slope l j - lower_slope l j) * u j - d j) * d j))
            by lra.
  clearbody u. unfold weighed. one_sum. apply sum_ext. intros j _. unfold pulls, x. autorewrite with real. lra.
Qed.

Theorem full_dominated b l m multipliers shift after factor_bits hints rest :
  fits (rows l) (columns l) (map_row l) -> is_symmetric (columns l) m -> is_symmetric (rows l) after ->
  (forall j, 0 <= multipliers j)%Z -> (0 <= shift)%Z ->
  require_psd factor_bits (full_block b l m multipliers shift after) hints = Ok rest ->
    dominated b l (Dense m) shift (Dense after).
Proof.
  intros Fits M Same Signs Shift Psd. split; [easy|]. intros slopes g A. cbn [matrix_of]. set (u := pulled _ _ g).
  apply full_block_inequality with (g := g) (d := fun j => (slopes j - IZR (lower_slope l j)) * u j) in Psd; try easy.
  2: intros j J%A ?%Z.ltb_ge%IZR_le; replace (_ - _) with 0; lra.
  cbv zeta in Psd. fold u in Psd. rewrite (quadratic_ext _ m _ (fun j => slopes j * u j)) in Psd by (intros; lra).
  set (paid := sum _ _) in Psd. enough (0 <= paid) by lra. apply sum_nonneg. intros j J%A.
  rewrite minus_IZR. pose proof (IZR_le _ _ (Signs j)).
  assert (0 <= IZR (multipliers j) * ((slopes j - IZR (lower_slope l j)) * (IZR (upper_slope l j) - slopes j)) * (u j)²)
    by (repeat (apply Rle_0_sqr || apply Rmult_le_pos); lra).
  unfold Rsqr in *. lra.
Qed.
