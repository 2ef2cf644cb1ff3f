(** What a sector inequality says, and the spread of the inputs in its multipliers: `Sector` of sector.py.

    Take any change ξ of the inputs and any change e of each free ReLU's output. Pass them through the rounded weights,
    and through the other units by their one slope. If w is the change of the pre-activation, then

      Σ λ 2 e (w - e) <= Σ λ ξ².

    Values/Multipliers.v derives this from the steps of an ellipsoid leaf. *)

From Lip Require Export Rules.Points Base.Axes.

(** [multiplier] is λ, rounded down to twice the usual number of bits. [squared_slope] takes a row of coefficients. *)
Record sector := { sector_bits : Z; sector_maps : nat -> affine; sector_region : region;
                   multiplier : nat -> nat -> Z; reach : nat -> nat -> Z; squared_slope : zrow -> Q }.

Definition is_free (r : range) : bool := (least r <? most r)%Z.
Definition is_on (r : range) : bool := (0 <? least r)%Z.
Definition is_dead (r : range) : bool := (least r =? 0)%Z && (most r =? 0)%Z.

Section Sector.
  Variables (P : problem) (K : sector) (lambda : nat -> vector).
  Local Notation X := (sector_region K).
  Local Notation u := (two (bits P)).

  Definition squared_length (xi : vector) : R := sum (width P 0) (fun i => lambda O i * (xi i * xi i)).

  Definition sector_term (w e : nat -> vector) (k : nat) : vector := fun i =>
    match k with
    | O => lambda k i * (e k i * e k i)
    | _ => if is_free (X k i) then 2 * lambda k i * (e k i * (e k i - w k i)) else 0
    end.

  Definition passed_through (w e : nat -> vector) : Prop := forall k i, is_unit P (S k) i ->
    w (S k) i * two (sector_bits K) = rdot (mweight (sector_maps K (S k)) i) (e k) /\
    (is_free (X (S k) i) = false ->
     e (S k) i = if is_on (X (S k) i) then w (S k) i else 0).

  (** The network has only ReLUs and identities, and the region's slopes are theirs. *)
  Definition piecewise_linear : Prop :=
    forall k i, is_unit P k i -> smooth P k i = None /\ slopes_shaped P k i (X k i).

  (** What an anchor needs. It says nothing of the domain. *)
  Record anchor_ready : Prop := {
    sector_rounded : (0 <= sector_bits K)%Z /\ sector_maps K = rounded P (sector_bits K);
    multiplier_near : forall k i, is_unit P k i -> k = O \/ is_free (X k i) = true ->
      0 <= lambda k i /\ IZR (multiplier K k i) <= lambda k i * (u * u) <= IZR (multiplier K k i) + 1;
    sector_inequality : forall w e, piecewise_linear -> passed_through w e ->
      0 <= sum (S (depth P)) (fun k => sum (width P k) (sector_term w e k));
    direction_length : forall t, let size := norm (norm_in P) (dimension P) t in
      squared_length (input_tangent P t) <= size * size }.

  Record true_sector : Prop := {
    sector_ready : anchor_ready;
    reach_nonneg : forall k i, (0 <= reach K k i)%Z;
    reach_bounds : forall G s k i, lies_in P G X s -> is_unit P k i -> is_dead (X k i) = false ->
      (sw s k i * u) * (sw s k i * u) <= IZR (reach K k i) * IZR (reach K k i) * squared_length (sw s O);
    slope_bounds : forall G s y, lies_in P G X s -> ascending 0 (width P (depth P)) y = true ->
      let change := rdot y (sw s (depth P)) in
      change * change <= Q2R (squared_slope K y) * squared_length (sw s O) }.

  (** At the point z, each unit that is not free has its one slope. *)
  Definition keeps_phases (z : nat -> vector) : Prop := forall k i, is_unit P k i -> is_free (X k i) = false ->
    activate P k i (z k i) = if is_on (X k i) then z k i else 0.

  (** The centre of the ball, rounded down, or else of the inputs' ranges. *)
  Definition middle (lo hi : nat -> Z) : nat -> Z :=
    match cut_by P with Some B => ball_centre B | None => memo (width P 0) (fun i => down (lo i + hi i) 1) end.

  (** At least Σ λ (x - c)² for the inputs in these ranges, with twice the usual number of bits. *)
  Definition spread (lo hi : nat -> Z) : Z :=
    match cut_by P with
    | Some B => ball_radius B * ball_radius B
    | None => up (zsum (width P 0) (fun i => let half := hi i - down (lo i + hi i) 1 in
                                             (multiplier K 0 i + 1) * half * half)) (bits P + bits P)
    end%Z.

  Definition centred (lo hi : nat -> Z) (c x : vector) : Prop :=
    (forall i, (i < width P 0)%nat -> IZR (middle lo hi i) <= c i * u <= IZR (middle lo hi i) + 1) /\
    squared_length (minus x c) * (u * u) <= IZR (spread lo hi).

  (** If there is a ball, x is its centre c plus T t, for a t within the radius. *)
  Definition from_centre (c x : vector) : Prop := forall B, cut_by P = Some B ->
    (forall i, (i < width P 0)%nat -> IZR (ball_centre B i) <= c i * u <= IZR (ball_centre B i) + 1) /\
    exists t, norm (norm_in P) (dimension P) t * u <= IZR (ball_radius B) /\
              forall i, (i < width P 0)%nat -> minus x c i = input_tangent P t i.

  Hypotheses (WF : well_formed P) (Sector : anchor_ready).

  Lemma contained_keeps z : piecewise_linear -> contains P X z -> keeps_phases z.
  Proof.
    intros Linear C k i U. destruct (C k i U) as [Phase _], (Linear k i U) as [Plain _].
    pose proof (one_pos P WF). unfold phase_fits, activate, is_free, is_on in *. rewrite Plain in *.
    destruct Phase as (Shape & On & Off). intros Fixed%Z.ltb_ge. destruct Shape as [[L _]|(-> & L & M)].
    - rewrite (proj2 (Z.ltb_lt _ _)) by lia. destruct (relu P k i); [|easy]. apply Rmax_left; auto.
    - rewrite L. apply Rmax_right, Off. lia.
  Qed.

  Lemma ball_centred lo hi c x B : cut_by P = Some B -> from_centre c x -> centred lo hi c x.
  Proof.
    intros E From. destruct (From B E) as (Near & t & Short & Image). unfold centred, middle, spread. rewrite E.
    split; [easy|]. pose proof (direction_length Sector t) as L. pose proof (two_pos _ (bits_nonneg P WF)).
    replace (squared_length _) with (squared_length (input_tangent P t)) by (apply sum_ext; now intros i ->%Image).
    pose proof (norm_nonneg (norm_in P) (dimension P) t). set (size := norm _ _ t) in *. rewrite mult_IZR.
    assert (0 <= size * u) by nra. apply (Rmult_le_compat_r (u * u)) in L; nra.
  Qed.

  (** On a box, any c near the middle serves that is no farther from x than the middle is. *)
  Lemma box_centred lo hi c x : cut_by P = None ->
    (forall i, (i < width P 0)%nat -> let m := IZR (down (lo i + hi i) 1) in
       IZR (lo i) <= x i * u <= IZR (hi i) /\ (c i * u = m \/ m <= c i * u <= m + 1 /\ c i * u <= x i * u)) ->
    centred lo hi c x.
  Proof.
    intros E H. unfold centred, middle, spread, memo. rewrite E. split; [intros i I%H; cbv zeta in I; lra|].
    pose proof (bits_nonneg P WF) as Bits. pose proof (two_pos _ Bits).
    apply Rmult_le_reg_r with (u * u); [nra|]. rewrite <- two_plus at 3 by easy.
    eapply Rle_trans; [|apply up_ge; lia]. rewrite zsum_real. unfold squared_length. one_sum. apply sum_le. intros i I.
    destruct (multiplier_near Sector 0 i) as (Sign & _ & Near); [split; [lia|easy]|now left|].
    specialize (H i I). pose proof (down_le (lo i + hi i) 1 ltac:(lia)) as Half. change (two 1) with 2 in Half.
    cbv zeta in *. autorewrite with real in *. set (half := IZR (hi i) - _). unfold minus.
    assert (- half <= (x i - c i) * u <= half) by (unfold half; lra).
    assert (Square : 0 <= ((x i - c i) * u) * ((x i - c i) * u) <= half * half)
      by (set (d := (x i - c i) * u) in *; clearbody d half; split; nra).
    apply Rle_trans with (lambda O i * (u * u) * (((x i - c i) * u) * ((x i - c i) * u))); [lra|].
    rewrite (Rmult_assoc _ half). apply Rmult_le_compat; try easy. nra.
  Qed.
End Sector.
