(** The test of the leaf over the unstable units: a matrix, with scaled rows and columns, has a norm below 1.

    The true values are X = M x, up to the errors E, and each |x_c| is at most radius_c |δ_c|. If the test passes,
    Σ (scale_r X_r)² is at most Σ (scale_c δ_c)² plus what the errors cost. *)

From Lip Require Export Gradient.Chords.
From Lip Require Import Algebra.Psd Algebra.Pairings Rules.Spectral.

Section Test.
  Local Open Scope Z_scope.
  Variables (b slope_bits p : Z) (m n : nat) (M : nat -> nat -> Z) (radii by_row scales : nat -> Z).

  (** The norm must be at most 1 - 2^-spare_bits. *)
  Definition spare_bits : Z := p / 2.
  Definition column_places : Z := Z.log2 (zmax n scales) + 1 + p.

  Definition by_column (places : Z) (c : nat) : Z := - (- Z.shiftl (radii c) places / Z.shiftl (scales c) slope_bits).

  Definition scaled_rows : nat -> nat -> Z :=
    let places := column_places in
    let factors := zvector n (by_column places) in
    parallel_rows m n (fun r => let row := M r in fun c =>
      let e := row c in if e =? 0 then 0 else down (e * factors c * by_row r) (b + places - p)).

  Definition allowed_norm : Z := Z.shiftl 1 p - Z.shiftl 1 (p - spare_bits) - Z.sqrt (Z.of_nat m * Z.of_nat n) - 1.

  Definition contracts (hints : sealed) : result sealed :=
    require 0 <=? allowed_norm else "the leaf has too few factor_bits";
    let gram := zgram m n scaled_rows in
    let square := allowed_norm * allowed_norm in
    require_psd_matrix p m (fun i j => diagonal (fun _ => square) i j - gram i j) hints.

  (** With twice the bits of M. *)
  Definition error_cost (E : nat -> Z) : Z := Z.shiftl (zsum m (fun r => let e := by_row r * E r in e * e)) spare_bits.
End Test.

Definition scaled_squares (n : nat) (scales : nat -> Z) (v : vector) : R :=
  sum n (fun i => IZR (scales i) * v i * (IZR (scales i) * v i)).

Lemma mass_squared n v : mass n v <= sqrt (INR n) * norm L2 n v.
Proof.
  eapply Rle_trans; [|eapply Rle_trans; [apply (cauchy_schwarz n (fun _ => 1) (fun i => Rabs (v i)))|]].
  - apply sum_le. intros. lra.
  - right. simpl. rewrite sum_const, !Rmult_1_r. do 2 f_equal. apply sum_ext. intros. cases; lra.
Qed.

Lemma gram_bounds m n (N : nat -> nat -> Z) level y v : 0 <= IZR level ->
  0 <= quadratic m (fun i j => diagonal (fun _ => level * level) i j - zgram m n N i j)%Z y ->
  sum m (fun r => y r * applied n (N r) v) <= IZR level * norm L2 m y * norm L2 n v.
Proof.
  intros Level Q. set (w c := sum m (fun r => y r * IZR (N r c))).
  replace (sum m _) with (sum n (fun c => w c * v c)).
  2: { unfold w, applied. erewrite sum_ext by (intros; symmetry; apply sum_scale_r). rewrite sum_swap. apply sum_ext.
       intros. one_sum. apply sum_ext. intros. lra. }
  eapply Rle_trans; [apply cauchy_schwarz|]. apply Rmult_le_compat_r; [apply norm_nonneg|].
  pose proof (norm_nonneg L2 m y). apply norm_two_le. split; [nra|].
  rewrite quadratic_minus, quadratic_diagonal in Q.
  replace (weighed _ _ _) with (IZR level * IZR level * (norm L2 m y * norm L2 m y)) in Q
    by (rewrite norm_squared; unfold squares, weighed; one_sum; apply sum_ext; intros; rewrite mult_IZR; lra).
  enough (quadratic m (zgram m n N) y = sum n (fun c => w c * w c)) by lra.
  unfold w at 1. erewrite (sum_ext n) by (intros; symmetry; apply sum_scale_r). rewrite sum_swap. apply sum_ext.
  intros i I. unfold w. erewrite (sum_ext n) by (intros; symmetry; apply sum_scale). rewrite sum_swap. apply sum_ext.
  intros j J. rewrite zgram_entry by easy. unfold zinner. rewrite zsum_real. one_sum. apply sum_ext. intros.
  rewrite mult_IZR. lra.
Qed.

Lemma root_of_area m n : sqrt (INR m) * sqrt (INR n) <= IZR (Z.sqrt (Z.of_nat m * Z.of_nat n)) + 1.
Proof.
  rewrite <- sqrt_mult by apply pos_INR. apply sqrt_le_iff; [apply Rmult_le_pos; apply pos_INR|].
  rewrite !INR_IZR_INZ, <- plus_IZR, <- !mult_IZR. set (area := (_ * Z.of_nat n)%Z).
  pose proof (Z.sqrt_nonneg area). pose proof (Z.sqrt_spec area ltac:(lia)). cbv zeta in *. split; apply IZR_le; lia.
Qed.

Lemma convex_square a v e k : 0 < k <= 1 -> 0 <= a <= (1 - k) * v + e -> a * a <= v * v + e * e / k.
Proof.
  intros K A. assert (exists f, e = k * f) as [f ->] by (exists (e / k); field; lra).
  replace (_ / k) with (k * f * f) by (field; lra). eapply Rle_trans; [apply Rmult_le_compat; apply A|].
  assert (0 <= k * (1 - k) * ((v - f) * (v - f))) by (apply Rmult_le_pos; [nra|apply Rle_0_sqr]).
  assert (0 <= k * (v * v)) by (apply Rmult_le_pos; [lra|apply Rle_0_sqr]). lra.
Qed.

Section Sound.
  Variables (b slope_bits p : Z) (m n : nat) (M : nat -> nat -> Z) (radii by_row scales E : nat -> Z).
  Variables X x delta : vector.
  Hypotheses (Hb : (0 <= b)%Z) (Hs : (0 <= slope_bits)%Z) (Hp : (0 <= p)%Z).
  Hypothesis Rows : forall r, (r < m)%nat -> Rabs (two b * X r - applied n (M r) x) <= IZR (E r).
  Hypothesis Columns : forall c, (c < n)%nat ->
    (0 < radii c)%Z /\ (0 < scales c)%Z /\ Rabs (x c) * two slope_bits <= IZR (radii c) * Rabs (delta c).

  Let places := column_places p n scales.
  Let Places : (p <= places)%Z.
  Proof. unfold places, column_places. pose proof (Z.log2_nonneg (zmax n scales)). lia. Qed.

  Let K := by_column slope_bits radii scales places.
  Let v c := x c * two places / IZR (K c).
  Let N := scaled_rows b slope_bits p m n M radii by_row scales.

  (** Rounding a column's factor up is as if its scale were smaller. *)
  Lemma column_entry c : (c < n)%nat ->
    IZR (K c) * v c = x c * two places /\ Rabs (v c) <= Rabs (IZR (scales c) * delta c).
  Proof.
    intros (R%IZR_lt & S & Small)%Columns. pose proof (two_pos _ Hs). pose proof (two_pos places ltac:(lia)).
    assert (C : IZR (Z.shiftl (radii c) places) <= IZR (K c) * IZR (Z.shiftl (scales c) slope_bits)).
    { apply ceiling_ge. rewrite Z.shiftl_mul_pow2; nia. }
    rewrite !shiftl_real in C by lia. apply IZR_lt in S. assert (0 < IZR (scales c) * two slope_bits) by nra.
    assert (0 < IZR (K c)) by nra. assert (V : IZR (K c) * v c = x c * two places) by (unfold v; field; lra).
    split; [easy|]. apply (f_equal Rabs) in V. rewrite !Rabs_mult in *.
    rewrite (Rabs_pos_eq (IZR (K c))), (Rabs_pos_eq (two _)) in V by lra. rewrite (Rabs_pos_eq (IZR _)) by lra.
    apply Rmult_le_reg_l with (IZR (K c) * two slope_bits); [nra|].
    apply (Rmult_le_compat_r (Rabs (delta c))) in C; [|apply Rabs_pos]. nra.
  Qed.

  Lemma scaled_row r : (r < m)%nat ->
    Rabs (two p * (IZR (by_row r) * X r) - applied n (N r) v) <= mass n v + two p * Rabs (IZR (by_row r * E r) / two b).
  Proof.
    intros R. set (shift := (b + places - p)%Z). assert (Shift : (0 <= shift)%Z) by lia.
    pose proof (two_pos _ Hb). pose proof (two_pos _ Hp). pose proof (two_pos _ Shift).
    pose proof (rounded_form _ Shift n (fun c => M r c * K c * by_row r)%Z v) as Round.
    replace (applied n (fun c => down _ _) v) with (applied n (N r) v) in Round.
    2: { apply sum_ext. intros c C. unfold N, scaled_rows. rewrite parallel_rows_entry, zvector_entry by easy.
         destruct (Z.eqb_spec (M r c) 0) as [->|]; [|easy]. unfold down. now rewrite Z.shiftr_0_l. }
    set (w := applied n (M r) x / two b).
    replace (applied n (fun c => _ * _)%Z v) with (two p * (IZR (by_row r) * w) * two shift) in Round.
    2: { assert (T : two shift * two p = two b * two places) by (rewrite <- !two_plus by lia; f_equal; lia).
         transitivity (IZR (by_row r) * w * (two shift * two p)); [lra|]. rewrite T.
         transitivity (IZR (by_row r) * two places * applied n (M r) x); [unfold w; field; lra|].
         unfold applied. one_sum. apply sum_ext. intros c [V _]%column_entry. rewrite !mult_IZR.
         apply (f_equal (Rmult (IZR (M r c) * IZR (by_row r)))) in V. lra. }
    assert (A : Rabs (two p * (IZR (by_row r) * w) - applied n (N r) v) <= mass n v)
      by (rewrite abs_le in *; split; nra).
    assert (B : Rabs (IZR (by_row r) * (X r - w)) <= Rabs (IZR (by_row r * E r) / two b)).
    { rewrite mult_IZR. replace (X r - w) with ((two b * X r - applied n (M r) x) * / two b) by (unfold w; field; lra).
      unfold Rdiv. rewrite Rmult_assoc, !Rabs_mult. apply Rmult_le_compat_l, Rmult_le_compat_r; try apply Rabs_pos.
      eapply Rle_trans; [now apply Rows|apply Rle_abs]. }
    rewrite abs_le in *. split; nra.
  Qed.

  Theorem contracts_sound hints rest : contracts b slope_bits p m n M radii by_row scales hints = Ok rest ->
    scaled_squares m by_row X <= scaled_squares n scales delta + IZR (error_cost p m by_row E) / (two b * two b).
  Proof.
    intros H. step H as Level%Z.leb_le%IZR_le. set (Y r := IZR (by_row r) * X r).
    set (e r := Rabs (IZR (by_row r * E r) / two b)). pose proof (two_pos _ Hb). pose proof (two_pos _ Hp).
    assert (Spare : (0 <= spare_bits p <= p)%Z)
      by (unfold spare_bits; split; [apply Z.div_pos|apply Z.div_le_upper_bound]; lia).
    pose proof (gram_bounds m n N _ Y v Level (require_psd_matrix_sound _ _ _ _ _ H Y)) as Gram.
    assert (One : 1 <= two (spare_bits p)) by (apply IZR_le; lia). set (k := / two (spare_bits p)).
    assert (Hk : k * two (spare_bits p) = 1) by (unfold k; field; lra).
    pose proof (norm_nonneg L2 m Y) as PY. pose proof (norm_nonneg L2 n v) as Pv. pose proof (norm_nonneg L2 m e) as Pe.
    assert (Rest : norm L2 m Y * norm L2 m Y * two p
      <= sum m (fun r => Y r * applied n (N r) v) + mass m Y * mass n v + two p * sum m (fun r => Rabs (Y r) * e r)).
    { rewrite norm_squared. unfold squares, mass at 1. one_sum. apply sum_le.
      intros r Row%scaled_row%(mul_le_abs (Y r)). fold (Y r) (e r) in Row. lra. }
    assert (Errors : sum m (fun r => Rabs (Y r) * e r) <= norm L2 m Y * norm L2 m e).
    { eapply Rle_trans; [apply cauchy_schwarz|]. right. f_equal. simpl. f_equal. apply sum_ext. intros. cases; lra. }
    assert (Area : mass m Y * mass n v <= sqrt (INR m) * norm L2 m Y * (sqrt (INR n) * norm L2 n v))
      by (apply Rmult_le_compat; apply magnitudes_nonneg || apply mass_squared).
    pose proof (Rmult_le_compat_r _ _ _ (Rmult_le_pos _ _ PY Pv) (root_of_area m n)) as Root.
    unfold allowed_norm in Gram. rewrite !minus_IZR, !shiftl_real in Gram by lia.
    replace (two (p - spare_bits p)) with (two p * k) in Gram.
    2: { replace p with (p - spare_bits p + spare_bits p)%Z at 1 by lia. rewrite two_plus by lia. unfold k. field.
         lra. }
    assert (Norm : norm L2 m Y * norm L2 m Y <= norm L2 m Y * ((1 - k) * norm L2 n v + norm L2 m e))
      by (apply Rmult_le_reg_r with (two p); [easy|]; apply (Rmult_le_compat_l (two p)) in Errors; lra).
    assert (Kr : 0 < k <= 1) by (clear - Hk One; clearbody k; nra).
    assert (Part : 0 <= (1 - k) * norm L2 n v) by (apply Rmult_le_pos; lra).
    change (scaled_squares m by_row X) with (squares m Y). rewrite <- norm_squared.
    eapply Rle_trans; [apply (convex_square _ (norm L2 n v) (norm L2 m e) k Kr); clear - Norm PY Pe Part; nra|].
    rewrite !norm_squared. apply Rplus_le_compat.
    - apply sum_le. intros c [_ Small]%column_entry. now apply Rsqr_le_abs_1.
    - right. unfold error_cost, squares, Rdiv, k. rewrite shiftl_real, zsum_real, Rinv_inv by easy. one_sum.
      apply sum_ext. intros r _. unfold e. rewrite <- Rabs_mult, Rabs_pos_eq, !mult_IZR by apply Rle_0_sqr. field. lra.
  Qed.
End Sound.
