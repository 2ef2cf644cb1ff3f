(** The problem on a part of the box, and its ranges from a sector: `Problem.on` and `Sector.ranges`.

    A live unit stays within its reach, times the root of the spread, of its value at the centre. *)

From Lip Require Export Values.Changes Rules.Ranges.

(** It shares the rounded weights and the directions. Every input is bounded, so every unit has a range. *)
Definition part (P : problem) (ends : nat -> Q * Q) (ball : option rounded_ball) (ranges : string) : problem :=
  {| depth := depth P; dimension := dimension P; width := width P; weight := weight P; bias := bias P; relu := relu P;
     smooth := smooth P; ranged _ _ := true; box i := (Some (fst (ends i)), Some (snd (ends i))); cut_by := ball;
     has_biases := has_biases P; norm_in := norm_in P; norm_out := norm_out P; bits := bits P;
     substitutes := String.eqb ranges "linear"; by_zonotope := String.eqb ranges "zonotope";
     chosen_defaults := chosen_defaults P; ask := ask P; rounded := rounded P; maps := maps P |}.

Lemma part_well_formed P ends ball ranges : well_formed P -> has_biases P = true ->
  well_formed (part P ends ball ranges).
Proof. intros WF Known. split; try apply WF; try easy. intros i _. now do 2 eexists. Qed.

Lemma part_ready P K lambda ends ball ranges : anchor_ready P K lambda ->
  anchor_ready (part P ends ball ranges) K lambda.
Proof. now intros []. Qed.

Definition in_ends (n : nat) (ends : nat -> Q * Q) (x : vector) : Prop :=
  forall i, (i < n)%nat -> Q2R (fst (ends i)) <= x i <= Q2R (snd (ends i)).

Section Ranges.
  Variables (P : problem) (K : sector) (ends : nat -> Q * Q) (ball : option rounded_ball) (ranges : string).
  Local Notation X := (sector_region K).
  Local Notation n := (width P 0).
  Local Notation piece := (part P ends ball ranges).

  (** The unit's range on the whole box, with other ends. A smooth unit needs an envelope that holds there. *)
  Definition moved (k i : nat) (lo hi : Z) : option range :=
    let old := X k i in
    match smooth P k i with
    | None => Some (with_ends old lo hi)
    | Some c => match relax (ask P) c (bits P) lo hi with
                | Some e => Some (Build_range lo hi (least old) (most old) e)
                | None => if ranged P k i then Some (with_ends old lo hi) else None
                end
    end.

  Definition sector_ranges : result region :=
    let lo := memo n (fun i => qdown (fst (ends i)) (bits P)) in
    let hi := memo n (fun i => qup (snd (ends i)) (bits P)) in
    let (m, size) := (middle piece lo hi, Z.sqrt_up (spread piece K lo hi)) in
    do at_centre <- root (part P (fun i => (fixed_point (m i) (bits P), fixed_point (m i + 1) (bits P))) None
                            "interval");
    let found := memo (S (depth P)) (fun k => memo (width P k) (fun i =>
      let (r, far) := (at_centre k i, up (reach K k i * size) (bits P)) in
      if (k =? 0)%nat then moved k i (lo i) (hi i)
      else if is_dead (X k i) then if ranged P k i then Some (X k i) else None
      else moved k i (low r - far) (high r + far))) in
    require every (S (depth P)) (fun k => every (width P k) (fun i => if found k i then true else false))
      else "a smooth unit may be undefined within its reach";
    Ok (fun k i => match found k i with Some r => r | None => X k i end).

  Variables (lambda z : nat -> vector) (centre : vector).
  Local Notation u := (two (bits P)).
  Hypotheses (WF : well_formed P) (Known : has_biases P = true) (Uncut : cut_by P = None).
  Hypotheses (Sector : true_sector P K lambda) (Whole : forall z, point P z -> contains P X z).
  Hypotheses (Point : point P z) (Within : in_ends n ends (z O)).
  Hypotheses (From : from_centre piece centre (z O)) (Centre : in_ends n ends centre).
  Hypothesis Spanned : forall c, in_ends n ends c -> (forall i, (i < n)%nat -> within (box P i) (c i)) /\
    joined P c (z O).

  Let Bits := bits_nonneg P WF.
  Let Positive := two_pos _ Bits.
  Let lo i := qdown (fst (ends i)) (bits P).
  Let hi i := qup (snd (ends i)) (bits P).

  Lemma moved_fits k i l h r : is_unit P k i -> moved k i l h = Some r -> IZR l <= z k i * u <= IZR h ->
    fits piece k i r (z k i).
  Proof.
    intros U H B. destruct (Whole z Point k i U) as [Phase _]. unfold moved, fits, phase_fits, range_fits in *. cbn.
    destruct (smooth P k i); [|now injection H as <-]. destruct Phase as (? & ? & Old). destruct relax eqn:E.
    - injection H as <-. now destruct (relax_true _ (asks_truly P WF) _ _ _ _ _ _ (bits_large P WF) E B).
    - destruct (ranged P k i); [|easy]. injection H as <-. now specialize (Old eq_refl).
  Qed.

  Lemma rounded_ends i : (i < n)%nat -> IZR (lo i) <= z O i * u <= IZR (hi i).
  Proof.
    intros ?%Within. pose proof (qdown_spec (fst (ends i)) _ Bits). pose proof (qup_ge (snd (ends i)) _ Bits).
    unfold lo, hi. split; nra.
  Qed.

  (** The middle of the rounded ends may lie just below the true box. Then the box's lower end serves. *)
  Lemma has_centre : exists c, in_ends n ends c /\ centred piece K lambda lo hi c (z O).
  Proof.
    pose proof (part_well_formed P ends ball ranges WF Known) as Well.
    pose proof (part_ready P K lambda ends ball ranges (sector_ready _ _ _ Sector)) as Ready.
    destruct (cut_by piece) eqn:E; [exists centre; split; [easy|eapply ball_centred; eauto]|].
    set (m i := down (lo i + hi i) 1). exists (fun i => Rmax (Q2R (fst (ends i))) (IZR (m i) / u)).
    assert (Middle : forall i, (i < n)%nat -> Q2R (fst (ends i)) * u <= IZR (m i) + 1 /\
      IZR (m i) <= Q2R (snd (ends i)) * u).
    { intros i I. pose proof (rounded_ends i I). specialize (Within i I).
      assert (lo i <= hi i)%Z by (apply le_IZR; lra).
      pose proof (qdown_spec (fst (ends i)) _ Bits) as L. pose proof (qdown_spec (- snd (ends i)) _ Bits) as H'.
      pose proof (b2z_range (qloses (fst (ends i)) (bits P))).
      pose proof (b2z_range (qloses (- snd (ends i)) (bits P))).
      assert (lo i <= m i /\ (m i <= lo i \/ m i + 1 <= hi i))%Z as [?%IZR_le Upper].
      { unfold m, down. rewrite Z.shiftr_div_pow2 by easy. change (2 ^ 1)%Z with 2%Z. Z.div_mod_to_equations. lia. }
      unfold lo, hi, qup in *. destruct Upper as [?%IZR_le|?%IZR_le]; autorewrite with real in *; split; nra. }
    assert (Scaled : forall i, IZR (m i) / u * u = IZR (m i)) by (intros; field; lra).
    split; [|apply box_centred; auto]; intros i I; specialize (Middle i I); specialize (Scaled i);
      pose proof (Within i I).
    - cases; nra.
    - split; [now apply rounded_ends|]. cbn [bits part]. fold (m i). cases; [now left|right; nra].
  Qed.

  Theorem sector_ranges_contain Y : sector_ranges = Ok Y -> contains piece Y z.
  Proof.
    intros H k i U. unfold sector_ranges, memo in H. fold lo hi in H. step H as at_centre Root. step H as Found.
    injection H as <-. rewrite every_true in Found. specialize (Found k ltac:(destruct U; simpl in *; lia)).
    apply (fun H => proj1 (every_true _ _) H i (proj2 U)) in Found. cbv beta in *.
    destruct (if (k =? 0)%nat then _ else _) as [r|] eqn:E; [clear Found|easy].
    destruct (Nat.eqb_spec k 0) as [->|_]; [apply (moved_fits _ _ _ _ _ U E), rounded_ends, U|].
    destruct (is_dead (X k i)) eqn:Dead.
    { generalize (Whole z Point k i U). unfold fits, phase_fits, range_fits. destruct (ranged P k i); [|easy].
      now injection E as <-. }
    apply (moved_fits _ _ _ _ _ U E). clear E. destruct has_centre as (c & [Inside Joined]%Spanned & Near & Spread).
    pose proof (point_at_point P Uncut c Inside) as At.
    eapply root_contains with (z := point_at P c) in Root; [|now apply part_well_formed|].
    2: { split; [|easy|apply At]. intros j ?%Near. cbn -[middle] in *.
         split; cbn [fst snd]; rewrite fixed_point_real, ?plus_IZR by easy; apply Rmult_le_reg_r with u; auto;
           field_simplify; lra. }
    destruct (Root k i U) as [_ Range]. specialize (Range eq_refl). cbn [bits part] in Range, Spread.
    pose proof (IZR_le _ _ (reach_nonneg _ _ _ Sector k i)) as Sign. set (far := IZR (reach K k i)) in *.
    assert (Single : forall v, sum (width P k) (fun j => set (fun _ => 0) i u j * v j) = v i * u).
    { intros. unfold set. rewrite (sum_single _ _ i (proj2 U)), Nat.eqb_refl; [lra|]. intros j _ ->%Nat.eqb_neq. lra. }
    pose proof (change_bounded P K lambda WF Known Uncut (sector_ready _ _ _ Sector) Whole k (set (fun _ => 0) i u)
                  (far * far) _ z (proj1 U) ltac:(nra) At Point Joined) as Change.
    cbv zeta in Change. rewrite Single in Change. lapply Change; [clear Change; intros Change|].
    2: { intros G s L. rewrite Single. now apply (reach_bounds _ _ _ Sector G). }
    destruct (root_above (spread piece K lo hi)) as [S0 S1]. set (size := Z.sqrt_up _) in *.
    pose proof (up_ge (reach K k i * size) _ Bits) as Up. rewrite mult_IZR in Up. fold far in Up.
    set (d := (z k i - _) * u) in Change. change (squared_length piece) with (squared_length P) in Spread.
    change (point_at P c 0%nat) with c in Change. set (S := squared_length _ _ _) in *.
    assert (Square : (d * u) * (d * u) <= (far * IZR size) * (far * IZR size)).
    { apply (Rmult_le_compat_r (u * u)) in Change; [|nra].
      assert (far * far * (S * (u * u)) <= far * far * (IZR size * IZR size)) by (apply Rmult_le_compat_l; nra). lra. }
    assert (- (far * IZR size) <= d * u <= far * IZR size).
    { assert (0 <= far * IZR size) by nra. revert Square H. generalize (d * u) (far * IZR size). clear. intros.
      split; nra. }
    rewrite minus_IZR, plus_IZR. set (top := IZR (up _ _)) in *.
    assert (- top <= d <= top) by (clearbody d top; split; nra).
    unfold d in *. lra.
  Qed.
End Ranges.
