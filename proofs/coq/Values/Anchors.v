(** The sector inequality for the change from an anchor to a true point: the second half of value.py.

    An anchor is a pseudo-point: inputs X, and an output A for each free ReLU, which need not be the ReLU of its
    pre-activation Z. All numbers are in last places. The true z - Z is the inequality's w, up to a [doubt]. *)

From Lip Require Export Values.Sectors Values.Outlines Rules.Intervals.
From Lip Require Import Claims.Directions.

(** One layer. A unit's a - A is the inequality's e, up to [carried]. *)
Record anchor := { anchor_z : nat -> Z; anchor_a : nat -> Z; doubt : nat -> Z; carried : nat -> Z }.

Section Anchors.
  Variables (P : problem) (K : sector) (sizes lo hi : nat -> Z).
  Variable offsets : nat -> nat -> Z.  (* X less the centre, and A less relu Z *)
  Variable times : Z.  (* how often the inequality is added *)
  Local Notation X := (sector_region K).
  Local Open Scope Z_scope.

  Definition first_anchor : anchor :=
    let (c, d) := (middle P lo hi, offsets O) in
    Build_anchor d (memo (width P 0) (fun i => c i + d i)) (fun _ => 1) (fun _ => 1).

  Definition next_anchor (k : nat) (before : anchor) : anchor :=
    let (m, n) := (sector_maps K (S k), width P (S k)) in
    let (layer, d) := (X (S k), offsets (S k)) in
    let (image, error) := (matvec (mweight m) (anchor_a before), matvec (mabs m) (carried before)) in
    let z := memo n (fun i => down (image i + Z.shiftl (mbias m i) (bits P)) (sector_bits K)) in
    let doubt := memo n (fun i => up (error i + sizes k + one P) (sector_bits K) + 1) in
    {| anchor_z := z; doubt := doubt; carried := memo n (fun i => if is_on (layer i) then doubt i else 0);
       anchor_a := memo n (fun i => if is_free (layer i) then Z.max (z i) 0 + d i
                                    else if is_on (layer i) then z i else 0) |}.

  Definition anchors : nat -> anchor := of_list first_anchor (stages next_anchor (depth P) 0 first_anchor).

  (** Less than [times] λ, by at most 2. *)
  Definition unit_weight (k i : nat) : Z := down (multiplier K k i * times) (bits P + bits P).

  (** At least y a - m z - 2 λ e (w - e), for a free unit with the outline p. *)
  Definition free_peak (A : anchor) (k i : nat) (p : polygon) (y m : Z) : Z :=
    let (z, a) := (anchor_z A i, anchor_a A i) in
    let (weight, slack) := (unit_weight k i, corner_max p (fun q => Z.abs (snd q - a)) * doubt A i) in
    corner_max p (fun q => let change := snd q - a in
                           let product := change * (z - fst q + change) + slack in
                           y * snd q - m * fst q + up (product * weight + Z.max product 0 * 2) (bits P - 1)).

  (** Σ λ (x - c - d)² <= spread + Σ λ d² - 2 Σ λ d (x - c). The last sum is [pull], and the rest [input_terms]. *)
  Definition pull (i : nat) : Z := down (unit_weight 0 i * offsets O i) (bits P - 1).

  Definition input_terms : Z :=
    let c := middle P lo hi in
    zsum (width P 0) (fun i =>
      let (d, far) := (offsets O i, Z.max (hi i - c i) (c i - lo i) + 1) in
      let pull := pull i in
      up ((unit_weight 0 i + 2) * d * d) (bits P) + pull * c i + (up (Z.abs d) (bits P - 2) + 1) * far + Z.abs pull)
    + up (times * spread P K lo hi) (bits P).

  Local Close Scope Z_scope.

  Variables (lambda z : nat -> vector) (c : vector).
  Local Notation u := (two (bits P)).
  Local Notation a k i := (activate P k i (z k i%nat)).
  Local Notation A := (nested next_anchor first_anchor).

  Hypotheses (WF : well_formed P) (Point : point P z) (Known : has_biases P = true).
  Hypotheses (Sector : anchor_ready P K lambda) (Linear : piecewise_linear P K).
  Hypotheses (Phases : keeps_phases P K z) (Centred : centred P K lambda lo hi c (z O)).
  Hypothesis Sizes : forall k, (k < depth P)%nat -> sum (width P k) (fun j => Rabs (a k j)) * u <= IZR (sizes k).
  Hypothesis Times : (0 <= times <= one P * one P)%Z.

  Let Bits := bits_nonneg P WF.
  Let Positive := two_pos _ Bits.

  Lemma anchors_nested k : (k <= depth P)%nat -> anchors k = A k.
  Proof. intros H%Nat.leb_le. unfold anchors, of_list. now rewrite stages_nth, H. Qed.

  (** The inequality's e and w. *)
  Fixpoint outgoing (k : nat) : vector := fun i =>
    match k with
    | O => (z O i - c i) * u - IZR (offsets O i)
    | S l => if is_free (X k i) then a k i * u - IZR (anchor_a (A k) i)
             else if is_on (X k i) then rdot (mweight (sector_maps K k) i) (outgoing l) / two (sector_bits K) else 0
    end.

  Definition arriving (k : nat) : vector := fun i =>
    rdot (mweight (sector_maps K k) i) (outgoing (pred k)) / two (sector_bits K).

  Definition anchored_term (k : nat) : vector := fun i => IZR times / u * sector_term K lambda arriving outgoing k i.

  Lemma anchored_terms_nonneg : 0 <= sum (S (depth P)) (fun k => sum (width P k) (anchored_term k)).
  Proof.
    unfold anchored_term. rewrite (sum_ext _ _ _ (fun k _ => sum_scale _ _ _)), sum_scale. apply Rmult_le_pos.
    - apply Rle_mult_inv_pos; [now apply IZR_le|easy].
    - apply Sector; [easy|]. intros k i _. pose proof (two_pos _ (proj1 (sector_rounded _ _ _ Sector))).
      split; [unfold arriving; simpl; field; lra|]. cbn [outgoing]. now intros ->.
  Qed.

  Definition carries (k : nat) : Prop := forall j, (j < width P k)%nat ->
    Rabs (a k j * u - IZR (anchor_a (A k) j) - outgoing k j) <= IZR (carried (A k) j).

  Lemma doubt_step k i : is_unit P (S k) i -> carries k ->
    Rabs (z (S k) i * u - IZR (anchor_z (A (S k)) i) - arriving (S k) i) <= IZR (doubt (A (S k)) i).
  Proof.
    intros U Carries. destruct (sector_rounded _ _ _ Sector) as [B E]. pose proof (two_pos _ B) as V.
    cbn [nested]. unfold next_anchor at 1 3, arriving, memo. cbn [anchor_z doubt pred]. rewrite E.
    set (b := sector_bits K) in *. set (m := rounded P b (S k)).
    pose proof (row_noise _ _ _ _ _ _ (fun j => a k j) _ (rounded_rounds P WF _ _ _ B U) (rows_ascend P WF _ _ U)
                  (Rle_refl _)) as Row.
    rewrite <- (point_affine P z Point _ _ U Known) in Row. fold m in Row. cbn [fan_in] in Row.
    pose proof (rounded_abs P b _ _ WF B U _ _ Carries) as Carried. fold m in Carried.
    replace (rdot (mweight m i) _) with (u * rdot (mweight m i) (fun j => a k j)
      - IZR (matvec (mweight m) (anchor_a (A k)) i) - rdot (mweight m i) (outgoing k)) in Carried
      by (rewrite matvec_real; generalize (mweight m i); intros r; induction r as [|[] r IH]; cbn [rdot];
          rewrite <- ?IH; lra).
    rewrite <- matvec_real in Carried. specialize (Sizes k (proj1 U)).
    pose proof (magnitudes_nonneg (width P k) (fun j => a k j)). set (total := sum _ _) in *.
    assert (Noise : Rabs ((z (S k) i * two b - rdot (mweight m i) (fun j => a k j) - IZR (mbias m i)) * u)
                    <= (total + 1) * u)
      by (apply abs_mul_le; [destruct (inexact m i); cbn [b2z] in Row|rewrite Rabs_pos_eq]; lra).
    set (exact := (matvec _ _ i + _)%Z). set (error := (_ + one P)%Z).
    pose proof (down_spec exact b B) as Floor. pose proof (up_ge error b B) as Up.
    pose proof (b2z_range (loses exact b)).
    assert (IZR (b2z (loses exact b)) * two b <= two b) by nra. unfold exact at 1 3 in Floor. unfold error at 1 in Up.
    rewrite !plus_IZR, ?shiftl_real, ?one_real in * by easy. clear Row. rewrite abs_le in *.
    set (w := rdot _ (outgoing k) / _). assert (rdot (mweight m i) (outgoing k) = w * two b) by (unfold w; field; lra).
    split; apply Rmult_le_reg_r with (1 := V); lra.
  Qed.

  Lemma all_carry k : (k <= depth P)%nat -> carries k.
  Proof.
    induction k as [|k IH]; intros D j J.
    { pose proof (proj1 Centred j J). unfold activate. rewrite inputs_plain, inputs_straight by easy.
      cbn. unfold memo. rewrite plus_IZR. apply abs_le. lra. }
    assert (U : is_unit P (S k) j) by easy. pose proof (doubt_step k j U (IH ltac:(lia))) as Doubt.
    pose proof (Phases _ _ U) as Phase. change (carried (A (S k)) j) with
      (if is_on (X (S k) j) then doubt (A (S k)) j else 0%Z). cbn [outgoing].
    destruct (is_free (X (S k) j)) eqn:Free.
    - rewrite Rminus_diag_eq, Rabs_R0 by easy. destruct is_on; [|lra]. eapply Rle_trans; [apply Rabs_pos|apply Doubt].
    - rewrite Phase by easy. cbn [nested]. unfold next_anchor at 1, memo. cbn [anchor_a]. rewrite Free.
      destruct is_on; [apply Doubt|apply abs_le; lra].
  Qed.

  Lemma unit_weight_near k i : is_unit P k i -> k = O \/ is_free (X k i) = true ->
    0 <= IZR times * lambda k i /\ IZR (unit_weight k i) <= IZR times * lambda k i <= IZR (unit_weight k i) + 2.
  Proof.
    intros U Used. destruct (multiplier_near _ _ _ Sector k i U Used) as (Sign & Low & High).
    destruct Times as [T0%IZR_le T1%IZR_le]. rewrite mult_IZR, one_real in T1 by easy. split; [nra|].
    pose proof (down_spec (multiplier K k i * times) (bits P + bits P) ltac:(lia)) as E. fold (unit_weight k i) in E.
    rewrite two_plus, mult_IZR in E by easy. assert (Square : 0 < u * u) by nra.
    apply (Rmult_le_compat_l _ _ _ T0) in Low, High.
    split; apply Rmult_le_reg_r with (1 := Square); destruct loses; cbn [b2z] in E; lra.
  Qed.

  Theorem free_peak_bounds k i r y m : is_unit P (S k) i -> is_free (X (S k) i) = true ->
    IZR (low r) <= z (S k) i * u <= IZR (high r) ->
    IZR y * (a (S k) i * u) - IZR m * (z (S k) i * u) + anchored_term (S k) i
    <= IZR (free_peak (anchors (S k)) (S k) i (unit_outline P (S k) i r) y m).
  Proof.
    intros U Free Range. rewrite anchors_nested by apply U. pose proof (bits_large P WF) as Large.
    pose proof (doubt_step k i U (all_carry k ltac:(destruct U; lia))) as Doubt.
    destruct (unit_weight_near _ _ U (or_intror Free)) as [Sign Weight].
    destruct (Linear _ _ U) as [Plain [[L M]|(Relu & _)]]; [apply Z.ltb_lt in Free; lia|].
    unfold anchored_term, sector_term, free_peak, unit_outline. cbn [outgoing]. unfold activate.
    rewrite Free, Plain, Relu, rectified_scaled by easy. set (p := plain_outline _ _ _ _).
    set (Z0 := anchor_z _ i) in *. set (A0 := anchor_a _ i). set (D := doubt _ i) in *.
    set (most := corner_max p (fun _ => Z.abs _)).
    set (v := z (S k) i * u) in *. set (w := arriving _ _) in *. set (tau := IZR times * lambda _ i) in *.
    assert (Most : Rabs (Rmax v 0 - IZR A0) <= IZR most).
    { assert (Side : forall s, Rabs s = 1 -> s * (Rmax v 0 - IZR A0) <= IZR most).
      { intros s One. destruct (corner_dominates P true _ _ _ (fun _ a => s * (a - IZR A0)) Range) as (q & I & B);
          try (intros ?; lra).
        eapply Rle_trans; [apply B|]. eapply Rle_trans; [|apply corner_max_ge, I]. cbv beta.
        rewrite abs_IZR, minus_IZR, Rmult_comm, <- (Rmult_1_r (Rabs _)). apply mul_le_abs. lra. }
      pose proof (Side 1 Rabs_R1). pose proof (Side (-1) ltac:(clear; cases; lra)). apply abs_le. lra. }
    pose proof (abs_mul_le _ _ _ _ Most Doubt) as [_ Slack]%abs_le.
    assert (Half : u = two (bits P - 1) * 2) by (change 2 with (two 1); rewrite <- two_plus by lia; f_equal; lia).
    pose proof (two_pos (bits P - 1) ltac:(lia)) as H. set (kappa := tau / two (bits P - 1)).
    assert (Kappa : kappa * two (bits P - 1) = tau) by (unfold kappa; field; lra). assert (0 <= kappa) by nra.
    set (F z a := IZR y * a - IZR m * z + kappa * ((a - IZR A0) * (IZR Z0 - z + (a - IZR A0)) + IZR most * IZR D)).
    destruct (corner_dominates P true _ _ _ F Range) as (q & I & B); try (intros ?; unfold F; lra).
    eapply Rle_trans; [|eapply Rle_trans; [apply B|eapply Rle_trans; [|apply corner_max_ge, I]]]; unfold F; cbv beta.
    - replace (IZR times / u * _) with (kappa * ((Rmax v 0 - IZR A0) * (Rmax v 0 - IZR A0 - w)))
        by (unfold kappa, tau; rewrite Half; field; lra).
      apply Rplus_le_compat_l, Rmult_le_compat_l; lra.
    - set (product := (_ + most * D)%Z). rewrite plus_IZR, minus_IZR, !mult_IZR. apply Rplus_le_compat_l.
      replace (_ + IZR most * IZR D) with (IZR product) by (unfold product; now autorewrite with real).
      apply Rmult_le_reg_r with (1 := H). eapply Rle_trans; [|apply up_ge; lia]. autorewrite with real.
      replace (kappa * _ * _) with (IZR product * tau) by (rewrite <- Kappa; lra). clear - Weight. cases; nra.
  Qed.

  Theorem input_terms_bound : (forall i, (i < width P 0)%nat -> IZR (lo i) <= z O i * u <= IZR (hi i)) ->
    sum (width P 0) (fun i => IZR (pull i) * z O i) * u + sum (width P 0) (anchored_term O) <= IZR input_terms.
  Proof.
    intros Within. pose proof (bits_large P WF) as Large. destruct Centred as [Near Spread].
    unfold input_terms. rewrite plus_IZR, zsum_real. set (rest := up (times * _) _).
    assert (Rest : IZR times * u * squared_length P lambda (minus (z O) c) <= IZR rest).
    { apply Rmult_le_reg_r with (1 := Positive). eapply Rle_trans; [|now apply up_ge]. rewrite mult_IZR.
      apply (Rmult_le_compat_l (IZR times)) in Spread; [lra|now apply IZR_le]. }
    eapply Rle_trans; [|apply Rplus_le_compat_l, Rest]. unfold squared_length. one_sum. apply sum_le. intros i I.
    destruct (unit_weight_near 0 i) as [Sign Weight]; [split; [lia|easy]|now left|].
    specialize (Near i I). specialize (Within i I). clear Rest Spread. unfold anchored_term, sector_term, minus.
    cbn [outgoing]. set (d := offsets O i). set (M := middle P lo hi i) in *. set (far := (Z.max _ _ + 1)%Z).
    set (tau := IZR times * lambda O i) in *. set (x := (z O i - c i) * u).
    assert (Far : Rabs x <= IZR far) by (unfold far, x; autorewrite with real; clear - Near Within; cases; lra).
    assert (two (bits P - 1) = u / 2 /\ two (bits P - 2) = u / 4) as [Half Quarter].
    { replace (bits P) with (bits P - 1 + 1)%Z at 2 by lia. replace (bits P) with (bits P - 2 + 2)%Z at 4 by lia.
      rewrite !two_plus by lia. change (two 1) with 2. change (two 2) with 4. lra. }
    set (k := tau / u). assert (E : tau = k * u) by (unfold k; field; lra).
    assert (Square : k * (IZR d * IZR d) <= IZR (up ((unit_weight 0 i + 2) * d * d) (bits P))).
    { apply Rmult_le_reg_r with (1 := Positive). eapply Rle_trans; [|now apply up_ge]. autorewrite with real.
      pose proof (Rle_0_sqr (IZR d)) as D. unfold Rsqr in D. clear - Weight E D. nra. }
    assert (Pull : Rabs (IZR (pull i) - 2 * k * IZR d) <= IZR (up (Z.abs d) (bits P - 2)) + 1).
    { pose proof (down_spec (unit_weight 0 i * d) (bits P - 1) ltac:(lia)) as Floor.
      change (down _ _) with (pull i) in Floor. pose proof (up_ge (Z.abs d) (bits P - 2) ltac:(lia)) as Up.
      rewrite Half, mult_IZR in Floor. rewrite Quarter, abs_IZR in Up.
      assert (Rabs ((k * u - IZR (unit_weight 0 i)) * IZR d) <= 2 * Rabs (IZR d)) as ?%abs_le
        by (apply abs_mul_le; [apply abs_le|]; lra).
      apply abs_le. split; apply Rmult_le_reg_r with (1 := Positive); destruct loses; cbn [b2z] in Floor; lra. }
    pose proof (abs_mul_le _ _ _ _ Pull Far) as [_ Off]%abs_le.
    pose proof (mul_le_abs (IZR (pull i)) (c i * u - IZR M) 1 ltac:(apply abs_le; lra)).
    replace (IZR times / u * _) with (k * ((x - IZR d) * (x - IZR d))) by (unfold k, tau; field; lra).
    replace (IZR times * u * _) with (k * (x * x)) by (unfold k, tau, x; field; lra).
    rewrite !plus_IZR, !mult_IZR, plus_IZR, abs_IZR. unfold x in *. lra.
  Qed.
End Anchors.
