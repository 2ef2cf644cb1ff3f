(** The forward leaf: intervals around the tangents. The counterpart of forward.py, argued in forward.md.

    A layer's tangents are Σ t_k centre_k + r, with |r| at most a radius, entry by entry. *)

From Lip Require Export Base.Problem.
From Lip Require Import Gradient.Chords Rules.Convexity Rules.Spectral.

(** [extent] is the sum of the centres' magnitudes. *)
Record tube := { centres : nat -> nat -> Z; tube_extent : nat -> Z; tube_radius : nat -> Z }.

Section Forward.
  Local Open Scope Z_scope.
  Variables (P : problem) (X : region) (apart : nat).  (* the number of centres *)

  Definition make_tube (n : nat) (c : nat -> nat -> Z) (radius : nat -> Z) : tube :=
    Build_tube c (zvector n (fun j => zsum apart (fun k => Z.abs (c k j)))) (zvector n radius).

  (** From twice the bits. Rounding a centre moves each of its entries by less than 1. *)
  Definition shortened (n : nat) (c : nat -> nat -> Z) (radius : nat -> Z) : tube :=
    make_tube n (parallel_rows apart n (fun k => let exact := c k in fun j => down (exact j) (bits P)))
      (fun j => up (radius j) (bits P) + Z.of_nat apart).

  Definition tube_size (T : tube) (j : nat) : Z := tube_extent T j + tube_radius T j.

  Definition tube_weights (k : nat) (T : tube) : tube :=
    let A := maps P k in
    let (carried, doubt) := (matvec (mabs A) (tube_radius T), zsum (fan_in P k) (tube_size T)) in
    shortened (width P k) (fun c => matvec (mweight A) (centres T c)) (fun i => carried i + b2z (inexact A i) * doubt).

  Definition tube_slopes (k : nat) (T : tube) : tube :=
    let middle := memo (width P k) (fun i => down (least (X k i) + most (X k i)) 1) in
    shortened (width P k) (fun c i => centres T c i * middle i)
      (fun i => let r := X k i in
                tube_radius T i * Z.max (Z.abs (least r)) (Z.abs (most r)) + tube_extent T i * (most r - middle i)).

  Definition first_tube : tube :=
    make_tube (dimension P) (fun k j => if (k =? j)%nat then one P else 0)
      (fun j => if (j <? apart)%nat then 0 else one P).

  Fixpoint tube_at (k : nat) : tube :=
    match k with O => tube_weights 0 first_tube | S k' => tube_slopes k (tube_weights k (tube_at k')) end.

  Definition squared_norm (n : nat) (v : nat -> Z) : Z :=
    match norm_out P with
    | Linf => let m := zmax n v in m * m
    | L2 => zsum n (fun i => let x := v i in x * x)
    | L1 => let m := zsum n v in m * m
    end.
End Forward.

(** The bound is that of all outputs. The goal of a proof's case never exceeds it, and here that is tested. *)
Definition forward_leaf : leaf := fun P G X node =>
  do _ <- record node ["rule"; "apart"]%string [];
  do apart <- boolean (field node "apart");
  let n := width P (depth P) in
  let sizes := zvector n (tube_size (tube_at P X (if apart then dimension P else O) (depth P))) in
  let square := squared_norm P n sizes in
  require (squared_norm P (count G) (fun r => zinner n (fun i => Z.abs (goal_row G r i)) sizes) <=? square)%Z
    else "the goal exceeds the norm of the outputs";
  Ok (fixed_point (Z.sqrt_up (Z.shiftl square 128)) (bits P + 64)).

Section Sound.
  Variables (P : problem) (G : goal) (X : region) (apart : nat) (s : state).
  Hypotheses (WF : well_formed P) (L : lies_in P G X s) (Apart : (apart <= dimension P)%nat).
  Local Notation u := (two (bits P)).
  Let Bits : (0 <= bits P)%Z. Proof. destruct WF. lia. Qed.
  Let Positive := two_pos _ Bits.

  Let centre (c : nat -> nat -> Z) : vector := fun j => applied apart (fun k => c k j) (st s).

  Definition in_tube (n : nat) (T : tube) (w : vector) : Prop := forall j, (j < n)%nat ->
    Rabs (centre (centres T) j) <= IZR (tube_extent T j) /\ Rabs (u * w j - centre (centres T) j)
      <= IZR (tube_radius T j).

  Lemma direction_small k : (k < dimension P)%nat -> Rabs (st s k) <= 1.
  Proof. intros K. eapply Rle_trans; [apply norm_entry, K|apply L]. Qed.

  Lemma made_in n c radius w : (forall j, (j < n)%nat -> Rabs (u * w j - centre c j) <= IZR (radius j)) ->
    in_tube n (make_tube apart n c radius) w.
  Proof.
    intros H j J. cbn [make_tube centres tube_extent tube_radius]. rewrite !zvector_entry, zsum_real by easy.
    split; [|auto]. apply sum_abs_le. intros k K. rewrite abs_IZR, <- Rmult_1_r.
    apply abs_mul_le; [lra|apply direction_small; lia].
  Qed.

  Lemma shortened_in n c radius w : (forall j, (j < n)%nat -> Rabs (u * w j * u - centre c j) <= IZR (radius j)) ->
    in_tube n (shortened P apart n c radius) w.
  Proof.
    intros H. apply made_in. intros j J. specialize (H j J). rewrite plus_IZR, <- INR_IZR_INZ.
    replace (centre _ j) with (applied apart (fun k => down (c k j) (bits P)) (st s))
      by (apply sum_ext; intros; now rewrite parallel_rows_entry).
    pose proof (rounded_form _ Bits apart (fun k => c k j) (st s)) as R. pose proof (up_ge (radius j) _ Bits).
    assert (mass apart (st s) <= INR apart * 1)
      by (rewrite <- sum_const; apply sum_le; intros; apply direction_small; lia).
    unfold centre in H. rewrite abs_le in *. split; nra.
  Qed.

  Lemma size_bounds n T w j : in_tube n T w -> (j < n)%nat -> Rabs (u * w j) <= IZR (tube_size T j).
  Proof. intros I [A B]%I. unfold tube_size. rewrite plus_IZR. rewrite abs_le in *. lra. Qed.

  Lemma weights_in k T : (k <= depth P)%nat -> in_tube (fan_in P k) T (entering s k) ->
    in_tube (width P k) (tube_weights P apart k T) (sw s k).
  Proof.
    intros K I. apply shortened_in. intros i J. pose proof (conj K J : is_unit P k i) as U.
    rewrite (maps_rounded P WF), (w_linear _ _ _ _ L), plus_IZR, mult_IZR, matvec_real, zsum_real by easy.
    pose proof (rounded_weight P _ k i WF Bits U (fun j => u * entering s k j)) as Near. rewrite wdot_scale in Near.
    pose proof (rounded_abs P _ k i WF Bits U (fun j => 1 * (u * entering s k j) + -1 * centre (centres T) j)
                  (fun j => IZR (tube_radius T j))) as Rest. rewrite rdot_linear in Rest.
    set (A := rounded P (bits P) k) in *.
    lapply Rest; [clear Rest; intros Rest|intros j [_ B]%I; rewrite abs_le in *; lra].
    replace (centre (fun c => matvec _ _) i) with (rdot (mweight A i) (centre (centres T))).
    2: { pose proof (rounded_ascends P _ k i WF Bits U) as Up. fold A in Up. rewrite (rdot_dense _ _ _ _ Up).
         unfold centre, applied. erewrite sum_ext by (intros; symmetry; apply sum_scale). rewrite sum_swap.
         apply sum_ext. intros. rewrite matvec_real, (rdot_dense _ _ _ _ Up). one_sum. apply sum_ext. intros. lra. }
    pose proof (Rmult_le_compat_l _ _ _ (proj1 (b2z_range (inexact A i))) (sum_le _ _ _
      (fun j => size_bounds _ _ _ j I))).
    rewrite abs_le in *. lra.
  Qed.

  Lemma slopes_in k T : (k <= depth P)%nat -> in_tube (width P k) T (sw s k) ->
    in_tube (width P k) (tube_slopes P X apart k T) (se s k).
  Proof.
    intros K I. apply shortened_in. intros i J. destruct (I i J) as [Extent Rest]. unfold memo.
    pose proof (slope_range _ _ _ _ L k i (conj K J)) as Slope. rewrite (e_sloped _ _ _ _ L) by easy.
    pose proof (down_le (least (X k i) + most (X k i)) 1 ltac:(easy)) as D. change (two 1) with 2 in D.
    set (middle := down _ 1) in *. autorewrite with real in *.
    replace (centre (fun c i => _ * _)%Z i) with (centre (centres T) i * IZR middle)
      by (unfold centre, applied; one_sum; apply sum_ext; intros; fold middle; rewrite mult_IZR; lra).
    set (c := centre _ i) in *.
    replace (_ - _) with ((u * sw s k i - c) * (slope s k i * u) + c * (slope s k i * u - IZR middle)) by lra.
    eapply Rle_trans; [apply Rabs_triang|]. apply Rplus_le_compat; apply abs_mul_le; auto; clear - Slope D; cases; lra.
  Qed.

  Lemma tubes_in k : (k <= depth P)%nat -> in_tube (width P k) (tube_at P X apart k) (se s k).
  Proof.
    induction k; intros K; [|apply slopes_in, weights_in, IHk; lia]. intros i I.
    pose proof (slope_phase _ _ _ _ L 0 i (conj K I) (inputs_plain P i WF)) as One.
    rewrite inputs_straight in One by easy.
    rewrite (e_sloped _ _ _ _ L), One, Rmult_1_l by easy. apply (weights_in 0); auto. apply made_in. intros j J.
    pose proof (direction_small j J) as Small. unfold centre, applied. cbn [entering]. destruct (Nat.ltb_spec j apart).
    - rewrite (sum_single _ _ j), Nat.eqb_refl, one_real by (easy || intros l _ ->%Nat.eqb_neq; lra). apply abs_le. lra.
    - rewrite sum_zero, one_real by (easy || intros l ?; destruct (Nat.eqb_spec l j); lia || lra).
      rewrite abs_le in *. nra.
  Qed.
End Sound.

Lemma squared_norm_bounds P n x v : (forall i, (i < n)%nat -> Rabs (x i) <= IZR (v i)) ->
  norm (norm_out P) n x * norm (norm_out P) n x <= IZR (squared_norm P n v).
Proof.
  intros H. pose proof (norm_nonneg (norm_out P) n x) as N. unfold squared_norm. destruct (norm_out P).
  - rewrite mult_IZR. enough (norm Linf n x <= IZR (zmax n v)) by nra. apply norm_inf_le.
    split; [apply IZR_le, zmax_nonneg|]. intros i I. eapply Rle_trans; [auto|now apply IZR_le, zmax_ge].
  - rewrite norm_squared, zsum_real. apply sum_le. intros i B%H. rewrite mult_IZR. revert B. cases; nra.
  - rewrite mult_IZR. enough (norm L1 n x <= IZR (zsum n v)) by nra. rewrite zsum_real. now apply sum_le.
Qed.

Theorem forward_leaf_sound : sound_leaf forward_leaf.
Proof.
  intros P G X node bound WF H s L. pose proof (bits_large P WF). step H as _ _. step H as apart _.
  step H as Goal%Z.leb_le%IZR_le. injection H as <-. set (square := squared_norm P (width P _) _) in *.
  assert (Positive : 0 < two (bits P) /\ 0 < two 64) by (split; apply two_pos; lia).
  eapply Rle_trans in Goal; [|apply (squared_norm_bounds P _
    (fun r => two (bits P) * row_value P G (se s (depth P)) r))].
  2: { intros r _. unfold row_value, zinner. rewrite zsum_real, <- sum_scale. apply sum_abs_le. intros i I.
       rewrite zvector_entry, mult_IZR, abs_IZR, Rmult_comm, Rmult_assoc, (Rmult_comm (se _ _ _)) by easy.
       apply abs_mul_le; [lra|]. eapply size_bounds, I. apply (tubes_in P G); auto. destruct apart; lia. }
  eapply Rle_trans; [apply goal_norm|]. rewrite fixed_point_real, two_plus by lia.
  eapply Rle_trans; [apply (norm_scaled _ _ (/ two (bits P)) _
    (fun r => two (bits P) * row_value P G (se s (depth P)) r))|].
  { now apply Rlt_le, Rinv_0_lt_compat. }
  { intros. field. lra. }
  set (a := norm _ _ _) in *. destruct (sqrt_up_spec (Z.shiftl square 128)) as [? Root].
  set (r := IZR (Z.sqrt_up _)) in *.
  rewrite shiftl_real, (two_plus 64 64 : _ -> _ -> two 128 = _) in Root by easy. generalize dependent (two 64).
  intros c [? ?] Root.
  assert (a * c <= r) by (apply Rsqr_incr_0_var; [|easy]; apply (Rmult_le_compat_r (c * c)) in Goal; unfold Rsqr; nra).
  apply Rmult_le_reg_r with (two (bits P) * c); [nra|]. field_simplify; lra.
Qed.
