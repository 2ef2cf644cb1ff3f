(** The backward pass on a cell: a row of the Jacobian as an affine form. The counterpart of second_order/jacobian.py.

    Going back, the covector is replaced at each unit by an affine form. What that leaves out is multiplied by the
    unit's tangent, and becomes one generator of the result. *)

From Lip Require Export Cells.Linearise.
From Lip Require Import Rules.Points.

Section Jacobian.
  Local Open Scope Z_scope.
  Variables (P : problem) (A : nat -> affine) (F : advance).
  Local Notation b := (bits P).

  (** With a generator for each of m units. The blur takes the tangent's own radius, and the generators' rounding. *)
  Definition with_units (m : nat) (Y : linearised) (left_out : nat -> Z) (J : form) : form :=
    {| symbols := symbols J + m;
       origin := origin J;
       term := join (symbols J) (term J) (memo m (fun j =>
         memo (dimension P) (fun d => down (left_out j * tangent_centre Y d j) b)));
       blur := memo (dimension P) (fun d => blur J d + up (zinner m left_out (tangent_radius Y d)) b + Z.of_nat m) |}.

  (** The covector's blur at the inputs meets each entry of T, which may exceed its rounded one by 1. *)
  Definition at_directions (covector J : form) : form :=
    let (n, m) := (dimension P, width P 0) in
    let last := back_through b n m (A O) covector in
    let (carried, total) := (vecmat n m (blur covector) (mabs (A O)), zsum m (blur covector)) in
    {| symbols := symbols last + symbols J;
       origin := memo n (fun d => origin last d + origin J d);
       term := join (symbols last) (term last) (term J);
       blur := memo n (fun d => blur last d + up (carried d + total) b + blur J d) |}.

  (** [covector] is on the outputs of layer k, and J holds what the later layers have left out. *)
  Fixpoint pass_back (k : nat) (covector J : form) : form :=
    match k with
    | O => at_directions covector J
    | S k' =>
        let (m, Y) := (width P k, done F k) in
        let (product, lost) := (affine_product b m (layer_slopes Y) covector, missed b m (layer_slopes Y) covector) in
        pass_back k' (back_through b (width P k') m (A k) product)
          (with_units m Y (memo m (fun j => lost j + blur product j)) J)
    end.

  Definition jacobian_row (row : nat -> Z) : form :=
    pass_back (depth P) (Build_form (shared F) (fun j => Z.shiftl (row j) b) (fun _ _ => 0) (fun _ => 0)) (exactly
      (fun _ => 0)).
End Jacobian.

Section Sound.
  Variables (P : problem) (G : goal) (X : region) (role : nat -> roles) (s : state) (F : advance) (eps : vector).
  Hypotheses (WF : well_formed P) (L : lies_in P G X s) (Valid : valid_pairs P role = true).
  Hypothesis Advanced : has_advanced P role s (depth P) F eps.
  Local Notation b := (bits P).
  Local Notation u := (two (bits P)).
  Local Notation A := (rewritten P role).
  Local Notation W := (new_weights P role).
  Let Bits := bits_nonneg P WF.
  Let Positive := two_pos _ Bits.
  Let Cube := advance_cube _ _ _ _ _ _ Advanced.

  Definition shares (count : nat) (J : form) (g : vector) : Prop :=
    (count <= symbols J)%nat /\ exists theta, in_cube theta /\ agree count eps theta /\
      form_holds (dimension P) J theta g.

  Lemma with_units_holds m Y left_out J theta g (dev : vector) (w : nat -> vector) : in_cube theta ->
    form_holds (dimension P) J theta g -> (forall j, (j < m)%nat -> Rabs (dev j) <= IZR (left_out j)) ->
    (forall d j, (d < dimension P)%nat -> (j < m)%nat ->
       Rabs (w d j * u - IZR (tangent_centre Y d j)) <= IZR (tangent_radius Y d j)) ->
    exists theta, in_cube theta /\
      form_holds (dimension P) (with_units P m Y left_out J) theta (fun d => g d + sum m (fun j => dev j * w d j)).
  Proof.
    intros Theta H Dev Tangents. set (new j := share_of (dev j) (IZR (left_out j))).
    exists (join (symbols J) theta new).
    assert (New : in_cube new) by (intros j; apply share_spec). split; [now apply join_in_cube|]. intros d D.
    specialize (H d D).
    unfold form_value, varying_part, with_units, memo in *. cbn [symbols origin term blur].
    rewrite applied_join, !plus_IZR.
    pose proof (rounded_terms _ Bits m (fun j => left_out j * tangent_centre Y d j)%Z new (fun k _ => New k)) as Round.
    assert (Rest : Rabs (sum m (fun j => dev j * w d j) * u - applied m
      (fun j => left_out j * tangent_centre Y d j)%Z new)
                   <= IZR (up (zinner m left_out (tangent_radius Y d)) b) * u).
    { eapply Rle_trans; [|now apply up_ge]. unfold zinner, applied. rewrite zsum_real. one_sum. apply sum_abs_le.
      intros j Hj.
      rewrite !mult_IZR. eapply Rle_trans; [right|apply (abs_mul_le _ _ _ _ (Dev j Hj) (Tangents d j D Hj))]. f_equal.
      pose proof (f_equal (Rmult (IZR (tangent_centre Y d j))) (proj2 (share_spec _ _) (Dev j Hj))). unfold new. lra. }
    cbv beta in Round. rewrite abs_le in *. split; apply Rmult_le_reg_r with u; nra.
  Qed.

  Lemma at_directions_holds covector J theta lambda g : in_cube theta -> form_holds (width P 0) covector eps lambda ->
    form_holds (dimension P) J theta (fun d => g d - sum (width P 0) (fun j => lambda j * along P role s d 1 j)) ->
    shares (symbols covector) (at_directions P A covector J) g.
  Proof.
    intros Theta H Old. destruct (rewritten_matches P role WF Valid 0 (Nat.le_0_l _)) as [M _].
    split; [apply Nat.le_add_r|].
    exists (join (symbols covector) eps theta). split; [now apply join_in_cube|]. split; [apply join_agrees|].
    intros d D.
    pose proof (back_holds _ _ Bits Cube _ _ _ _ covector M d D) as Last. specialize (Old d D). cbv beta in Old.
    rewrite (sum_ext _ _ (fun j => lambda j * W 0 j d)) in Old.
    2: { intros j Hj. cbn [along]. unfold times_matrix. rewrite (proj2 (input_slope P G X role s WF L Valid j Hj)).
         rewrite (sum_single _ _ d D), Nat.eqb_refl by (intros l _ ->%Nat.eqb_neq; simpl; lra). simpl. lra. }
    set (rest := (vecmat (dimension P) (width P 0) (blur covector) (mabs (A 0)) d + zsum (width P 0)
      (blur covector))%Z).
    assert (Rest : Rabs ((sum (width P 0) (fun j =>
      lambda j * W 0 j d) - pulled (width P 0) (W 0) (form_value covector eps) d) * u)
                   <= IZR (up rest b) * u).
    { eapply Rle_trans; [|now apply up_ge]. unfold rest, vecmat, pulled.
      rewrite plus_IZR, zsum_real, combination_entry by easy.
      one_sum. apply sum_abs_le. intros j Hj. destruct (M j Hj) as (_ & -> & Near). specialize (Near d D).
      assert (Entry : Rabs (u * W 0 j d) <= IZR (entry (absolute (mweight (A 0) j)) d) + 1).
      { generalize (entry_absolute (mweight (A 0) j) d) (b2z_range (inexact (A 0) j)). rewrite !abs_le in *. lra. }
      pose proof (abs_mul_le _ _ _ _ (H j Hj) Entry) as B. rewrite abs_le in *. lra. }
    unfold at_directions, memo. cbn [fan_in] in Last. set (last := back_through _ _ _ _ _) in *.
    set (part := pulled _ _ _ _) in *. unfold form_value, varying_part in *. cbn [symbols origin term blur].
    change (symbols covector) with (symbols last). fold rest. rewrite applied_join, !plus_IZR. rewrite abs_le in *.
    split; apply Rmult_le_reg_r with u; nra.
  Qed.

  Lemma pass_back_holds g : forall k covector J theta lambda, (k <= depth P)%nat -> symbols covector = shared F ->
    in_cube theta -> form_holds (width P k) covector eps lambda ->
    form_holds (dimension P) J theta (fun d => g d - sum (width P k) (fun j => lambda j * along P role s d (S k) j)) ->
    shares (shared F) (pass_back P A F k covector J) g.
  Proof.
    induction k as [|k IH]; intros covector J theta lambda K Count Theta H Old.
    { rewrite <- Count. eapply at_directions_holds; eauto. }
    destruct (advance_layers _ _ _ _ _ _ Advanced (S k)) as (Fewer & Slopes & Tangents); [lia|].
    rewrite <- Count in Fewer.
    destruct (product_holds _ _ Bits _ _ _ _ _ Cube Fewer Slopes H) as (part & Part & Missed). cbn [pass_back].
    unfold memo.
    set (product := affine_product _ _ _ _) in *. set (lost := missed _ _ _ _) in *.
    destruct (with_units_holds (width P (S k)) (done F (S k)) (fun j => lost j + blur product j)%Z _ _ _
                (fun j => lambda j * new_slope role s (S k) j - form_value product eps j)
                (fun d => arriving P role s d (S k)) Theta Old) with (2 := Tangents)
      as (theta' & Theta' & New).
    { intros j Hj. generalize (Part j Hj) (Missed j Hj). rewrite plus_IZR, !abs_le. lra. }
    destruct (rewritten_matches P role WF Valid _ K) as [M _].
    eapply IH; [lia|easy|apply Theta'|apply (back_holds _ _ Bits Cube _ _ _ _ product M)|].
    intros d D. eapply Rle_trans; [right|now apply New]. do 2 f_equal.
    replace (sum (width P k) _) with (sum (width P (S k))
      (fun j => form_value product eps j * arriving P role s d (S k) j)).
    - enough (E : forall x y z, x = y - z -> g d - x = g d - y + z)
        by (apply E; one_sum; apply sum_ext; intros; unfold arriving; cbn [along]; lra).
      intros. lra.
    - unfold arriving, times_matrix, pulled. erewrite sum_ext by (intros; symmetry; apply sum_scale). rewrite sum_swap.
      apply sum_ext. intros. one_sum. apply sum_ext. intros. lra.
  Qed.

  (** The gradient of a row, in the units of the integers. *)
  Definition row_gradient (row : nat -> Z) : vector :=
    fun d => sum (width P (depth P)) (fun j => IZR (row j) * u * along P role s d (S (depth P)) j).

  Theorem jacobian_holds row : shares (shared F) (jacobian_row P A F row) (row_gradient row).
  Proof.
    apply (pass_back_holds _ _ _ _ eps (fun j => IZR (row j) * u)); auto.
    - intros j _. unfold form_value, varying_part, applied. cbn [symbols origin term blur].
      rewrite sum_zero, shiftl_real by (easy || intros; lra). apply abs_le. lra.
    - apply exactly_holds. intros. unfold row_gradient. lra.
  Qed.

  Lemma row_by_gradient r :
    row_value P G (se s (depth P)) r * u = sum (dimension P) (fun d => row_gradient (goal_row G r) d * st s d).
  Proof.
    unfold row_value, row_gradient. erewrite (sum_ext (dimension P)) by (intros; symmetry; apply sum_scale_r).
    rewrite sum_swap, <- sum_scale_r. apply sum_ext. intros j J.
    pose proof (tangents_combine P G X role s WF L Valid _ (le_n _) j J) as E.
    rewrite (ends_unpaired P role WF Valid) in E by (auto || easy). rewrite <- E. one_sum. apply sum_ext. intros. lra.
  Qed.
End Sound.
