(** What one step of an ellipsoid leaf says if each free ReLU may give out any e, whatever its w.

    If the form holds w at the scale σ, the next one holds W e at the scale σ - Σ 2 e (w - e) / m, for the step's
    multipliers m. To see that, put d = s e / m into the step's block, for every number s. *)

From Lip Require Export Algebra.Advance.
From Lip Require Import Frequencies.PeriodicStep Frequencies.SpectralStep.

Lemma to_linear x scale q s : 0 < scale -> x * x <= scale * q -> 2 * s * x <= s * s * scale + q.
Proof. intros. pose proof (Rle_0_sqr (s * scale - x)). unfold Rsqr in *. apply Rmult_le_reg_l with scale; lra. Qed.

Lemma from_linear x scale q larger : (forall s, 2 * s * x <= s * s * scale + q) -> scale < larger ->
  0 < larger /\ x * x <= larger * q.
Proof.
  intros H L. assert (Sign : 0 <= scale).
  { destruct (Rle_dec 0 scale); [easy|]. pose proof (H 0). set (r := (q + 1) / - scale).
    assert (r * - scale = q + 1) by (unfold r; field; lra). pose proof (sqrt_sqrt r ltac:(nra)).
    pose proof (H (sqrt r)). pose proof (H (- sqrt r)). nra. }
  split; [lra|]. set (s := x / larger). replace x with (s * larger) in * by (unfold s; field; lra). clearbody s.
  specialize (H s). pose proof (Rle_0_sqr s). unfold Rsqr in *. assert (s * s * larger <= q) by nra. nra.
Qed.

Section Crossings.
  Variables (b places factor_bits : Z) (l : link) (top : Z) (paid : nat -> Z) (w e : vector).

  (** A unit has one slope, and passes w on by that, or it is free, with the slopes from 0 to [top]. *)
  Definition in_sector : Prop := (0 < top)%Z /\ forall j, (j < columns l)%nat ->
    if undecided l j then (lower_slope l j = 0 /\ upper_slope l j = top /\ 0 < paid j)%Z
    else (0 <= lower_slope l j <= top /\ upper_slope l j = lower_slope l j)%Z /\
      IZR top * e j = IZR (lower_slope l j) * w j.

  Definition unit_cost (j : nat) : R := if undecided l j then 2 * e j * (w j - e j) / IZR (paid j) else 0.

  Definition passes_on (f : layer_form) (shift : Z) (scale : R) : Prop :=
    forall larger, scale - sum (columns l) unit_cost < larger -> 0 < larger /\ exists next,
      (forall i, (i < rows l)%nat -> live l i = true ->
        two places * next i = rdot (weights l i) (fun j => IZR top * e j)) /\
      outlines (rows l) f (larger * two shift / (two places * two places)) next.

  Definition freed (s : R) (j : nat) : R := if undecided l j then s * e j / IZR (paid j) else 0.

  Hypotheses (Places : (0 <= places)%Z) (Sector : in_sector) (Fits : fits (rows l) (columns l) (map_row l)).

  Lemma rescaled_square x larger shift q : (0 <= shift)%Z -> x * x <= larger * (two shift * q) ->
    x / two places * (x / two places) <= larger * two shift / (two places * two places) * q.
  Proof using Places.
    intros _ H. pose proof (two_pos _ Places). apply Rmult_le_reg_r with (two places * two places); [nra|].
    field_simplify; lra.
  Qed.

  Lemma rescaled_sign larger shift : (0 <= shift)%Z -> 0 < larger ->
    0 <= larger * two shift / (two places * two places).
  Proof using Places. intros ?%two_pos ?. pose proof (two_pos _ Places). apply Rle_mult_inv_pos; nra. Qed.

  Lemma block_passes old after shift scale : (0 <= shift)%Z -> 0 < scale -> encloses (columns l) old scale w ->
    is_symmetric (rows l) (matrix_of after) ->
    (forall g s, let (u, d) := (pulled (rows l) (map_row l) g, freed s) in
       quadratic (columns l) (matrix_of old) (fun j => IZR (lower_slope l j) * u j + d j)
       + 2 * sum (columns l) (fun j => IZR (paid j) * (IZR (upper_slope l j - lower_slope l j) * u j - d j) * d j)
       <= two shift * quadratic (rows l) (matrix_of after) g) ->
    passes_on (Plain after) shift scale.
  Proof.
    intros Shift Sign [_ _ Old] Same Block larger Larger. set (image i := rdot (map_row l i) (fun j => IZR top * e j)).
    assert (Square : forall g, 0 < larger /\
      pairing (rows l) g image * pairing (rows l) g image
        <= larger * (two shift * quadratic (rows l) (matrix_of after) g)).
    { intros g. apply from_linear with (2 := Larger). intros s. specialize (Block g s). cbv beta iota in Block.
      unfold image. rewrite (pairing_pulled _ _ _ _ _ Fits). set (u := pulled _ _ g) in *.
      set (h := fun j => _ + freed s j) in Block.
      pose proof (to_linear _ _ _ s Sign (Old h)). set (rest := sum _ (fun j => _ * freed s j)) in Block.
      enough (2 * s * pairing (columns l) u (fun j => IZR top * e j) + s * s * sum (columns l) unit_cost
              = 2 * s * pairing (columns l) h w + 2 * rest) by lra.
      unfold pairing, rest, h, unit_cost, freed. one_sum. apply sum_ext. intros j J%Sector.
      destruct (undecided l j); [destruct J as (-> & -> & ?%IZR_lt); rewrite minus_IZR; field|destruct J as [_ ->]];
        lra. }
    split; [apply (Square w)|]. exists (fun i => image i / two places). pose proof (two_pos _ Places). split.
    - intros i _ Live. unfold image, map_row. rewrite Live. field. lra.
    - split; [apply rescaled_sign, (Square w); easy|easy|]. intros g.
      replace (pairing _ g _) with (pairing (rows l) g image / two places)
        by (unfold pairing, Rdiv; one_sum; apply sum_ext; intros; lra).
      now apply rescaled_square, Square.
  Qed.

  Lemma charge_nonneg old g : 0 <= weighed (rows l) (charge b l old) g.
  Proof using.
    apply sum_nonneg. intros i _. rewrite Rmult_assoc. apply Rmult_le_pos; [apply IZR_le|apply Rle_0_sqr].
    unfold charge, memo.
    destruct live; [apply Z.shiftl_nonneg|easy]. apply Z.mul_nonneg_nonneg; [lia|]. apply le_IZR. rewrite zsum_real.
    apply sum_nonneg. intros. apply steep_nonneg.
  Qed.

  (** From a diagonal form, its own entries serve as multipliers. *)
  Lemma diagonal_passes d after shift scale : (0 <= shift)%Z -> 0 < scale ->
    encloses (columns l) (Diagonal d) scale w ->
    (forall j, (0 < paid j)%Z -> paid j = d j) -> dominated b l (Diagonal d) shift after ->
      passes_on (Plain after) shift scale.
  Proof.
    intros Shift Sign Old Own [Same Dominated]. apply (block_passes (Diagonal d)); auto. intros g s. cbv beta iota.
    eapply Rle_trans; [|apply (Dominated (reals (upper_slope l)))].
    - eapply Rle_trans; [|apply Rplus_le_compat_l, charge_nonneg]. cbn [matrix_of].
      rewrite Rplus_0_r, !quadratic_diagonal.
      unfold weighed, reals, freed. one_sum. apply sum_le. intros j J%Sector. set (u := pulled _ _ g j).
      destruct (undecided l j); [|destruct J as [[_ ->] _]; lra]. destruct J as (-> & -> & M).
      rewrite <- (Own j M), minus_IZR.
      apply IZR_lt in M. set (x := _ / _). pose proof (Rmult_le_pos _ _ (Rlt_le _ _ M) (Rle_0_sqr (IZR top * u - x))).
      unfold Rsqr in *. lra.
    - intros j J%Sector. destruct Sector as [? _]. unfold reals. split; apply IZR_le; destruct (undecided l j); lia.
  Qed.

  Lemma highest_within n L f lo hi a : faithful n L -> (lo <= 0 <= hi)%Z ->
    (forall j, (j < n)%nat -> (lo <= f j <= hi)%Z) ->
    (lo <= highest L f a <= hi)%Z.
  Proof using.
    intros Faithful ? Bound. unfold highest, memo.
    assert (All : Forall (fun v => lo <= v <= hi)%Z (map f (members L a))).
    { apply Forall_map, Forall_forall. intros j (x & _ & I)%in_flat_map. destruct (unit_at L x a) eqn:E; [|easy].
      destruct I as [->|[]]. now apply Bound, (found _ _ Faithful x a). }
    destruct All as [|v rest ? All]; [easy|]. induction All; simpl; lia.
  Qed.

  (** On a torus, a place that is no free unit keeps a slope within its channel's range, as in the step itself. *)
  Lemma periodic_passes g old G numbers shift hints next multipliers rest scale : (0 <= shift)%Z -> 0 < scale ->
    describes (rows l) (columns l) (weights l) g -> paid = (fun j => multipliers (channel (before g) j)) ->
    periodic_step b factor_bits l g old G numbers shift hints = Ok (next, multipliers, rest) ->
    encloses_periodic (columns l) {| form_torus := on g; laid := before g; kernel := G |} scale w ->
    passes_on (OnTorus next) shift scale.
  Proof.
    intros Shift Sign [Before After Rows] Paid H (_ & W & [_ P Same PW Old] & Units) larger Larger.
    cbn [form_torus laid kernel] in *. unfold periodic_step in H. set (T := on g) in *. set (L := before g) in *.
    step H as Large. step H as _. step H as Copies. step H as given Given. step H as [halves later] _.
    step H as remaining Psd%require_psd_on_torus_sound. injection H as <- M _. rewrite M in Psd.
    assert (Signs : forall a, 0 <= IZR (multipliers a)).
    { intros a. apply IZR_le. rewrite <- M. unfold memo. destruct Z.ltb; [apply (read_numbers_ok _ _ _ _ Given)|easy]. }
    clear M. set (lower := channel_lower l g) in *. set (upper := channel_upper l g) in *.
    destruct Sector as [Top Each].
    assert (Ends : forall j, (j < columns l)%nat ->
      (0 <= lower_slope l j <= upper_slope l j /\ upper_slope l j <= top)%Z)
      by (intros j ?%Each; destruct (undecided l j); lia).
    assert (A : admissible l (reals (lower_slope l))) by (intros j ?%Ends; split; apply IZR_le; lia).
    assert (Free : forall j, (j < columns l)%nat -> undecided l j = true -> lower (channel L j) = 0%Z /\
      upper (channel L j) = top).
    { intros j J U. pose proof (Each j J) as E. rewrite U in E.
      pose proof (highest_above _ _ Before (upper_slope l) j J).
      pose proof (highest_above _ _ Before (fun j => - lower_slope l j)%Z j J).
      pose proof (highest_within _ _ (upper_slope l) 0 top (channel L j) Before ltac:(lia) ltac:(intros ? ?%Ends; lia)).
      pose proof (highest_within _ _ (fun j =>
        - lower_slope l j)%Z (- top) 0 (channel L j) Before ltac:(lia) ltac:(intros ? ?%Ends; lia)).
      unfold lower, upper, channel_upper, channel_lower, memo. fold L. cbv beta in *. destruct padded; lia. }
    assert (Apart : at_most (extent L) T = true \/ forall j, (j < columns l)%nat ->
      (upper (channel L j) <= lower (channel L j))%Z).
    { apply orb_prop in Copies as [None%Nat.eqb_eq%length_zero_iff_nil|]; [right|now left]. intros j J.
      apply Z.ltb_ge, not_true_is_false.
      intros Open. destruct (@in_nil _ (channel L j)). rewrite <- None. apply filter_In.
      split; [now apply in_below, Before|easy]. }
    set (S := slope_image l g (reals (lower_slope l))). pose proof (slope_image_range l g _ Before A) as Range.
    fold lower upper S in Range.
    assert (PS : periodic T S) by apply extended_periodic.
    set (at_free (v : vector) := extended L T (fun j => if undecided l j then v j else 0) (fun _ => 0)).
    assert (PF : forall v, periodic T (at_free v)) by (intros; apply extended_periodic).
    assert (Nothing : (forall j, (j < columns l)%nat -> (upper (channel L j) <= lower (channel L j))%Z) ->
              (forall j, (j < columns l)%nat -> undecided l j = false) /\ forall v x a, at_free v x a = 0).
    { intros Closed. assert (No : forall j, (j < columns l)%nat -> undecided l j = false)
        by (intros j J; apply not_true_is_false; intros ?%Free; [specialize (Closed j J); lia|easy]).
      split; [easy|]. intros. unfold at_free, extended. destruct unit_at eqn:E; [|easy].
      now rewrite No by now apply Before in E. }
    set (V x a := S x a * W x a + at_free (fun j => IZR top * e j) x a).
    assert (PV : periodic T V) by (intros x m; unfold V; now rewrite PS, PW, PF).
    assert (Reads : forall i, (i < rows l)%nat -> at_units (after g) (applied (channels L) (weight_taps g) V) i
                                                  = rdot (weights l i) (fun j => IZR top * e j)).
    { apply (Rows T); try easy.
      - intros j J. change (at_units L S j * at_units L W j + at_units L (at_free (fun j => IZR top * e j)) j
          = IZR top * e j).
        rewrite Units by easy. specialize (Each j J). destruct Apart as [Holds|Closed].
        + unfold S, slope_image, at_free. rewrite !(extended_at (columns l)) by easy. unfold reals.
          destruct (undecided l j); [destruct Each as [-> _]|]; lra.
        + destruct (Nothing Closed) as [No Zero]. rewrite No in Each by easy. unfold at_units. rewrite Zero.
          pose proof (channel_slopes l g _ Before A j J) as Own. fold lower upper L in Own.
          pose proof (IZR_le _ _ (Closed j J)).
          specialize (Range (position L j) (channel L j)). unfold reals in Own.
          replace (S _ _) with (IZR (lower_slope l j)); lra.
      - intros a Below Padded. split.
        + apply orb_prop in Large as [|None%negb_true_iff]; [easy|]. rewrite some_false in None.
          now rewrite None in Padded.
        + intros y E. unfold V, S, at_free, slope_image, extended. fold T L. rewrite E, Padded. lra. }
    assert (Cost : dot_on T (channels L) (fun _ _ => 1) (at_free unit_cost) = sum (columns l) unit_cost).
    { destruct Apart as [Holds|[No Zero]%Nothing].
      - unfold at_free. rewrite (dot_extended (columns l)), sum_of_seq by easy. apply sum_ext. intros j _.
        unfold at_units, unit_cost. destruct (undecided l j); lra.
      - rewrite sum_zero by (intros; unfold unit_cost; now rewrite No). do 2 (apply sum_of_zero; intros). rewrite Zero.
        lra. }
    set (image := applied (channels L) (weight_taps g) V). set (K := symmetric_kernel _ _ _) in *.
    set (h := channels (after g)) in *.
    assert (Square : forall v, periodic T v -> 0 < larger /\
              dot_on T h v image * dot_on T h v image <= larger * (two shift * full_form T h h K v v)).
    { intros v Pv. apply from_linear with (2 := Larger). intros s. unfold image. rewrite adjoint by easy.
      set (u := applied h (mirrored (weight_taps g)) v). assert (PU : periodic T u) by now apply applied_periodic.
      set (d x a := (S x a - IZR (lower a)) * u x a + at_free (freed s) x a).
      assert (Place : forall x a, (forall v, at_free v x a = 0) \/ exists j, (j < columns l)%nat /\
        undecided l j = true /\
                channel L j = a /\ S x a = 0 /\ W x a = w j /\ forall v, at_free v x a = v j).
      { intros x a. unfold at_free, S, slope_image, extended. fold T L. destruct unit_at as [j|] eqn:E; [|now left].
        destruct (undecided l j) eqn:U; [right|now left]. apply Before in E as (J & At & <-). exists j.
        specialize (Each j J).
        rewrite U in Each. repeat split; auto; [unfold reals; now rewrite (proj1 Each)|]. rewrite <- Units by easy.
        unfold at_units. rewrite At. destruct (wrap_turns T x) as [m ->]. now rewrite PW. }
      apply periodic_block_inequality with (g := v) (d := d) in Psd; try easy; [|apply tabled_periodic|..].
      2: intros y m; unfold d; now rewrite PS, PU, PF.
      2: { intros y a _ Closed%Z.ltb_ge. unfold d. destruct (Place y a) as [-> |(j & J & U%Free & <- & _)]; [|lia|easy].
           apply IZR_le in Closed. specialize (Range y a). replace (_ - _) with 0; lra. }
      cbv zeta in Psd. fold u in Psd. set (covector y a := IZR (lower a) * u y a + d y a) in Psd.
      pose proof (to_linear _ _ _ s Sign (Old covector ltac:(intros y m; unfold covector, d; now rewrite PS, PU, PF))).
      set (charged := dot_on T h _ v) in Psd. set (others := dot_on T _ _ d) in Psd. assert (0 <= charged).
      { do 2 (apply sum_of_nonneg; intros). rewrite Rmult_assoc.
        apply Rmult_le_pos; [apply IZR_le, Z.le_max_l|apply Rle_0_sqr]. }
      rewrite <- Cost. enough (2 * s * dot_on T (channels L) u V + s * s * dot_on T (channels L) (fun _ _ =>
        1) (at_free unit_cost)
                               <= 2 * s * dot_on T (channels L) covector W + 2 * others) by lra.
      unfold others, dot_on, covector, d, V. clearbody u at_free. termwise y _. termwise a _. rewrite minus_IZR.
      destruct (Place y a) as [Zero|(j & J & U & <- & -> & -> & At)].
      - rewrite !Zero. specialize (Range y a). specialize (Signs a).
        assert (0 <= IZR (multipliers a) * ((S y a - IZR (lower a)) * (IZR (upper a) - S y a)) * (u y a)²)
          by (repeat (apply Rle_0_sqr || apply Rmult_le_pos); lra).
        unfold Rsqr in *. lra.
      - rewrite !At. destruct (Free j J U) as [-> ->]. specialize (Each j J). unfold unit_cost, freed.
        rewrite U, Paid in *.
        destruct Each as (_ & _ & ?%IZR_lt). right. field. lra. }
    pose proof (proj1 (Square W PW)) as Positive. split; [easy|]. pose proof (two_pos _ Places).
    set (W' x a := image x a / two places). exists (at_units (after g) W'). split.
    { intros i I _. rewrite <- Reads by easy. unfold at_units, W', image. field. lra. }
    split; [easy|]. exists W'. split; [|easy]. cbn [form_torus laid kernel].
    split; [now apply rescaled_sign|apply tabled_periodic|apply symmetric_kernel_symmetric| |].
    - intros y m. unfold W', image. now rewrite (applied_periodic T _ _ _ PV).
    - intros v Pv. fold h. replace (dot_on T h v W') with (dot_on T h v image / two places);
        [now apply rescaled_square, Square|].
      unfold dot_on, W', Rdiv. clearbody image. termwise y _. termwise a _. lra.
  Qed.

  Theorem cross_passes kind f step shift hints next rest scale : (0 <= shift)%Z -> 0 < scale ->
    cross b factor_bits kind l f step shift hints = Ok (next, paid, rest) -> outlines (columns l) f scale w ->
    passes_on next shift scale.
  Proof.
    intros Shift Sign H Old. pose proof (outlines_units _ _ _ _ Old) as Enc. unfold cross in H.
    destruct (kind == "dense"); [|destruct (kind == "periodic")].
    - pose proof (dense_dominated _ _ _ _ _ _ _ _ _ _ Fits (form_symmetric _ _ _ _ Enc) Shift H) as (m & E & Dominated).
      step H as given _. step H as _. step H as [u ?] _. step H as ? Psd. injection H as Next Paid _.
      rewrite Paid in Psd.
      destruct (of_units f) as [d|old].
      + rewrite E. apply (diagonal_passes d); auto. rewrite <- Paid. intros j. cbn. unfold memo, diagonal.
        rewrite Nat.eqb_refl. lia.
      + rewrite <- Next. apply (block_passes (Dense old)); auto; [apply symmetrised_symmetric|]. intros g t.
        cbv beta iota.
        apply full_block_inequality with (g := g) (d := freed t) in Psd; auto using symmetrised_symmetric;
          [|apply Enc|].
        * pose proof (charge_nonneg (Dense old) g). cbn [matrix_of]. cbv zeta in Psd. lra.
        * unfold freed. now intros j _ ->.
    - step H as g Grid%read_grid_describes. step H as G Laid. step H as [[p ?] ?] Step. injection H as <- Paid _.
      apply (periodic_passes _ _ _ _ _ _ _ _ _ _ Shift Sign Grid (eq_sym Paid) Step), (on_grid_sound _ f);
        easy || apply Grid.
    - destruct f as [[d|]|]; try easy. destruct (kind == "sparse").
      + step H as p Given. injection H as <- Paid _. apply (diagonal_passes d); auto; [now rewrite Paid|].
        apply sparse_dominated; try easy. intros i. pose proof (read_numbers_ok _ _ _ _ Given i). lia.
      + step H as _. step H as g Grid%read_grid_describes. step H as entries _. step H as ? Step.
        injection H as <- Paid _.
        apply (diagonal_passes d); auto; [now rewrite Paid|]. revert Step. now apply spectral_dominated.
  Qed.
End Crossings.
