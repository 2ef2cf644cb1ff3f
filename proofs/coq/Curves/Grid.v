(** The first set of defaults: the cuts lie on a grid of about half the bits, at whose points the curve is enclosed
    directly. The counterpart of [Smooth._on_grid]. A hint only widens the enclosure of its point. *)

From Lip Require Export Curves.Graphs.

Definition gridded (c : curve) : bool :=
  match c with Tanh | Sigmoid | Softplus | Elu _ | OverSqrt _ | Gelu _ | Silu _ _ | GeluTanh => true | _ => false end.

Section Grid.
  Variables (c : curve) (bits : Z).

  (** Bounds on the value, and on a slope. The kernel's have 384 places near 0. *)
  Definition point_bounds (hint : Z -> option (bounds * bounds)) (z : Z) : option (bounds * bounds) :=
    let more := (448 + Z.log2 (Z.abs z))%Z in
    with_some b <- find (branch_holds bits z z) (branches c);
    let J := jet_on (bits + more) (branch_formula b) (finer more (Between z z)) in
    with_some value <- outward more (d0 J); with_some slope <- outward more (d1 J);
    Some (match hint z with Some h => (joined value (fst h), joined slope (snd h)) | None => (value, slope) end).

  Definition true_points (points : Z -> option (bounds * bounds)) : Prop :=
    forall z r order, points z = Some r -> (order < 2)%nat -> exists v, reaches c bits order (IZR z) v /\
      in_bounds (pick order r) v.

  Definition on_the_grid (points : Z -> option (bounds * bounds)) (spread : spreader) (n : nat) (l u : Z) :
    option envelope :=
    let coarse := (down bits 1 + 1)%Z in
    let z := memo (S (S n)) (fun k => Z.shiftl (even_cuts n (down l coarse) (up (Z.max l u) coarse) k) coarse) in
    if negb (every (S (S n)) (fun k => if points (z k) then true else false)) then None else
    let found := memo (S (S n)) (fun k => match points (z k) with Some r => r | None => (0, 0, (0, 0))%Z end) in
    let slopes := memo (S n) (fun k => spread (z k) (z (S k)) (joined (snd (found k)) (snd (found (S k))))) in
    let a k := fst (fst (found k)) in
    let margin := (highest n (fun k => sag bits (slopes k) (z (S k) - z k)) + highest (S n) (fun k =>
      snd (fst (found k)) - a k))%Z in
    let L := {| last_piece := n; cut := z; height := a; leeway := margin;
                extent := (lowest (S n) a - margin, highest (S n) a + margin)%Z |} in
    Some {| value_low := fst (extent L); value_high := snd (extent L); slope_low := fst (overall n slopes);
            slope_high := snd (overall n slopes); outline := polygon_of L (chord bits L, chord bits L) |}.

  Hypotheses (Supported : supported c = true) (Bits : (0 <= bits)%Z).

  Lemma point_bounds_true hint : true_points (point_bounds hint).
  Proof.
    intros z r order H K. unfold point_bounds in H. set (more := (448 + _)%Z) in H.
    assert (0 <= more /\ 0 <= bits + more)%Z as [M P] by (pose proof (Z.log2_nonneg (Z.abs z)); lia).
    destruct (find _ _) as [b|] eqn:F; [|easy]. apply find_some in F as [I On]. cbv zeta in H.
    pose proof (derivative_spans _ order (branch_formula b) _ _ P (finer_spans bits Bits more _ _ M
      (point_spans bits Bits z))) as J.
    exists (derivative order (branch_formula b) (IZR z / two bits) * two bits). split.
    - exists b. rewrite scale_forth by easy. split; [easy|]. split; [|easy].
      apply (holds_on_branch bits Bits _ _ _ _ On). lra.
    - destruct (outward _ (d0 _)) eqn:V; [|easy]. destruct (outward _ (d1 _)) eqn:S; [|easy]. injection H as <-.
      destruct order as [|[|]]; [| |lia]; destruct (hint z); try (apply in_joined; left); eauto using outward_true.
  Qed.

  Theorem on_the_grid_true points spread n l u e x : gridded c = true -> true_points points ->
    true_spreader c bits 1 spread ->
    on_the_grid points spread n l u = Some e -> IZR l <= x * two bits <= IZR u -> defined_at c x /\
      in_envelope bits e c x.
  Proof.
    intros G Points Spread H X.
    assert (D : forall y, defined_at c y) by (intros; apply defined_iff; [easy|left; now destruct c]).
    split; [easy|]. unfold on_the_grid in H. set (coarse := (_ + 1)%Z) in H.
    set (z := memo _ (fun k => Z.shiftl _ _)) in H.
    assert (C : (0 <= coarse)%Z) by (pose proof (proj2 (Z.shiftr_nonneg bits 1) Bits); unfold coarse, down; lia).
    cbv zeta in H. destruct (every _ _) eqn:Known; [|easy]. rewrite every_true in Known.
    set (found := memo _ (fun k => match points _ with Some _ => _ | _ => _ end)) in H.
    set (slopes := memo (S n) _) in H.
    set (sags k := sag _ _ _) in H. set (errors k := (snd (fst (found k)) - _)%Z) in H.
    set (a k := fst (fst (found k))) in H.
    set (L := Build_polyline _ _ _ _ _) in H.
    pose proof (down_le l coarse C). pose proof (up_ge (Z.max l u) coarse C) as Up.
    rewrite max_IZR, Rmax_right in Up by lra.
    destruct (some_piece n z (x * two bits)) as (k & t & P).
    { unfold z, memo. destruct (even_cuts_ends n (down l coarse) (up (Z.max l u) coarse)) as [-> ->].
      rewrite !shiftl_real by easy. lra. }
    pose proof P as (K & T & E). assert (W : (0 <= z (S k) - z k)%Z).
    { destruct (even_cuts_piece n (down l coarse) (up (Z.max l u) coarse) k) as (_ & _ & ? & _); [|easy|].
      - apply le_IZR. pose proof (two_pos coarse C). nra.
      - unfold z, memo. rewrite !Z.shiftl_mul_pow2 by easy. nia. }
    assert (Found : forall order j, (order < 2)%nat -> (j <= S n)%nat ->
      exists v, reaches c bits order (IZR (z j)) v /\ in_bounds (pick order (found j)) v).
    { intros order j O J. apply Points; [|easy]. specialize (Known j ltac:(lia)). unfold found, memo.
      now destruct (points _). }
    assert (Slopes : forall y s, IZR (z k) <= y <= IZR (z (S k)) -> reaches c bits 1 y s -> in_bounds (slopes k) s).
    { destruct (Found 1%nat k) as (v & ? & ?), (Found 1%nat (S k)) as (w & ? & ?); try lia. intros y s.
      apply Spread with (vl := v) (vu := w); auto using in_joined. now intros ? _. }
    assert (N : near_points L (x * two bits) (curve_value c x * two bits)).
    { exists k, t. split; [easy|]. destruct (Found O k) as (v & Rv & V), (Found O (S k)) as (w & Rw & V'); try lia.
      pose proof (value_reached c bits Supported Bits x (D x)) as R. rewrite E in R.
      pose proof (within_sag c bits Supported Bits _ _ _ _ t _ _ _ (conj W (Z.le_refl _)) (fun y _ =>
        D _) T Slopes Rv Rw R) as Sag.
      assert (Near : forall j y, (j <= S n)%nat -> in_bounds (fst (found j)) y -> Rabs (y - IZR (a j)) <=
        IZR (highest (S n) errors)).
      { intros j y J%(highest_ge _ errors) []. unfold errors at 1 in J. rewrite minus_IZR in J. unfold a. apply abs_le.
        lra. }
      pose proof (mix_near t _ _ _ _ _ T (Near k v ltac:(lia) V) (Near (S k) w ltac:(lia) V')).
      pose proof (highest_ge n sags k K). fold (sags k) in Sag. cbn [L height leeway]. rewrite plus_IZR, abs_le in *.
      lra. }
    replace e with (Build_envelope (fst (extent L)) (snd (extent L)) (fst (overall n slopes)) (snd (overall n slopes))
      (polygon_of L (chord bits L, chord bits L))) by now injection H. split; [| |now apply polygon_of_true].
    - destruct (at_some_point L _ _ 1 0 N) as (i & I%(highest_ge _ a) & A), (at_some_point L _ _ (-1) 0 N)
        as (j & J%(lowest_le _ a) & B).
      cbn [value_low value_high L extent leeway height last_piece fst snd] in *.
      rewrite minus_IZR, (plus_IZR (highest _ a)).
      rewrite Rabs_R1 in A. rewrite Rabs_left in B; lra.
    - intros s S. apply (in_overall n slopes k _ K), (Slopes (x * two bits)); [|now apply slope_reached].
      apply IZR_le in W. rewrite minus_IZR in W. rewrite E. unfold mix. nra.
  Qed.
End Grid.
