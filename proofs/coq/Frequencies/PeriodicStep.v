(** The step [periodic]: [periodic_step] of frequencies.py.

    The image before the link gets a slope at every place of the torus, and goes through the stencil. *)

From Lip Require Export Frequencies.Periodic Frequencies.Block.

Section Slopes.
  Variables (l : link) (g : grid).

  (** Per channel. Where padding is read, it is a place with the slope 0. *)
  Definition channel_lower : nat -> Z :=
    let top := highest (before g) (fun j => - lower_slope l j)%Z in
    memo (channels (before g)) (fun b => if padded g b then Z.min (- top b) 0 else - top b)%Z.

  Definition channel_upper : nat -> Z :=
    let (lower, top) := (channel_lower, highest (before g) (upper_slope l)) in
    memo (channels (before g)) (fun b => Z.max (lower b) (if padded g b then Z.max (top b) 0 else top b)).

  Definition slope_image (slopes : vector) : image :=
    extended (before g) (on g) slopes (fun b => if padded g b then 0 else IZR (channel_lower b)).

  Variable slopes : vector.
  Hypotheses (Faithful : faithful (columns l) (before g)) (Admissible : admissible l slopes).

  Lemma channel_slopes j : (j < columns l)%nat ->
    IZR (channel_lower (channel (before g) j)) <= slopes j <= IZR (channel_upper (channel (before g) j)).
  Proof.
    intros J. destruct (Admissible j J). pose proof (highest_above _ _ Faithful (upper_slope l) j J).
    pose proof (highest_above _ _ Faithful (fun j => - lower_slope l j)%Z j J). cbv beta in *.
    split; [eapply Rle_trans; [|eassumption]|eapply Rle_trans; [eassumption|]]; apply IZR_le;
      unfold channel_upper, channel_lower, memo; destruct padded; lia.
  Qed.

  Lemma slope_image_range x b : IZR (channel_lower b) <= slope_image slopes x b <= IZR (channel_upper b).
  Proof.
    unfold slope_image, extended.
    destruct unit_at eqn:E; [apply Faithful in E as (? & _ & <-); now apply channel_slopes|].
    unfold channel_upper, channel_lower, memo. destruct padded; split; apply IZR_le; lia.
  Qed.
End Slopes.

(** H + Hᵀ, for a stencil H with a sealed lower triangle at each offset. *)
Fixpoint next_triangles (count n : nat) (hints : sealed) : result (list matrix * sealed) :=
  match count with
  | O => Ok ([], hints)
  | S count => do (u, hints) <- next_triangle n hints;
               do (later, hints) <- next_triangles count n hints;
               Ok (lower_triangle u :: later, hints)
  end.

Definition symmetric_kernel (T : torus) (n : nat) (halves : list matrix) : full :=
  let half := of_list (fun _ _ => 0%Z) halves in
  let at_offset o := half (Z.to_nat (flat T (wrap T o))) in
  tabled T (fun o => let (p, q) := (at_offset o, at_offset (- o)%cell) in stored n n (fun a b => p a b + q b a)%Z).

Lemma symmetric_kernel_symmetric T n halves : transposed (symmetric_kernel T n halves) = symmetric_kernel T n halves.
Proof.
  unfold symmetric_kernel. rewrite tabled_same.
  - extensionality o. extensionality a. extensionality b. unfold transposed, flipped, stored, memo.
    replace (- - o)%cell with o by ring. lia.
  - intros o m. rewrite wrap_periodic, (periodic_by T _ (- m) (- (o + T * m)) (- o) (wrap_periodic T)); [easy|ring].
Qed.

(** The next form, each channel's multiplier, and the sealed matrices left. G is the form for the grid's layout,
    and e that of the units. *)
Definition periodic_step (b factor_bits : Z) (l : link) (g : grid) (e : ellipsoid) (G : full) (numbers : json)
    (shift : Z) (hints : sealed) : result (periodic_form * (nat -> Z) * sealed) :=
  let '(T, h, w) := (on g, channels (after g), channels (before g)) in
  require at_most (least_torus g) T || negb (some w (padded g)) else "a torus is too small for its layers";
  require exact l || at_most (extent (after g)) T else "units that share a place need exact weights";
  let (lower, upper) := (channel_lower l g, channel_upper l g) in
  let c := length (open_channels w lower upper) in
  require (c =? 0)%nat || at_most (extent (before g)) T else "units that share a place must be copies of one tangent";
  do given <- read_numbers c 0 numbers;
  let multipliers := memo w (fun a => if (lower a <? upper a)%Z then given (length (open_channels a lower upper))
    else 0%Z) in
  do (halves, hints) <- next_triangles (Z.to_nat (volume T)) h hints;
  let next := symmetric_kernel T h halves in
  let block := periodic_block T h w (weight_taps g) G next lower upper multipliers
    (ceiling (after g) (charge b l e)) shift in
  do hints <- require_psd_on_torus factor_bits T (c + h) (taps_of T block) hints;
  Ok ({| form_torus := T; laid := after g; kernel := next |}, multipliers, hints).

(** The rounding errors at the units, as an image. Units that share a place have none. *)
Lemma error_image b l (T : torus) L e scale (error : vector) :
  faithful (rows l) L -> 0 <= scale -> (at_most (extent L) T = true \/ forall i, (i < rows l)%nat -> error i = 0) ->
  (forall g, two (b / 2) * (pairing (rows l) g error * pairing (rows l) g error)
    <= scale * weighed (rows l) (charge b l e) g) ->
  exists E, periodic T E /\ (forall i, (i < rows l)%nat -> at_units L E i = error i) /\
    forall g, two (b / 2) * (dot_on T (channels L) g E * dot_on T (channels L) g E)
              <= scale * weighed_on L T (ceiling L (charge b l e)) g.
Proof.
  intros Faithful Sign [Holds|Exact] Small.
  - exists (extended L T error (fun _ => 0)). split; [apply extended_periodic|]. split; [now apply extended_at|].
    intros g. rewrite (dot_extended (rows l)), sum_of_seq by easy. eapply Rle_trans; [apply Small|].
    now apply Rmult_le_compat_l, weighed_units.
  - exists (fun _ _ => 0). split; [easy|]. split; [now intros i ->%Exact|]. intros g.
    replace (dot_on _ _ _ _) with 0 by (symmetry; do 2 (apply sum_of_zero; intros); lra). rewrite !Rmult_0_r.
    apply Rmult_le_pos; [easy|]. apply sum_of_nonneg. intros x _. apply sum_of_nonneg. intros a _.
    rewrite Rmult_assoc. apply Rmult_le_pos; [apply IZR_le, Z.le_max_l|apply Rle_0_sqr].
Qed.

Theorem periodic_crossing b factor_bits places l g e G numbers shift hints next multipliers rest scale w w' :
  (0 <= b)%Z -> (0 <= places)%Z -> (0 <= shift)%Z -> describes (rows l) (columns l) (weights l) g ->
  periodic_step b factor_bits l g e G numbers shift hints = Ok (next, multipliers, rest) ->
  encloses (columns l) e scale w ->
  encloses_periodic (columns l) {| form_torus := on g; laid := before g; kernel :=
    G |} scale w -> crosses places l w w' ->
  exists w'', agree l w' w'' /\ encloses_periodic (rows l) next (grown b places shift scale) w''.
Proof.
  intros Hb Places Shift [Before After Rows] H Enc (_ & W & [Sign P Same PW Old] & Units) (Fits & slopes & A & Small).
  cbn [form_torus laid kernel] in *. unfold periodic_step in H. set (T := on g) in *.
  step H as Large. step H as Exact. step H as Copies. step H as given Given. step H as [halves later] _.
  step H as remaining Psd%require_psd_on_torus_sound. injection H as <- _ _.
  set (lower := channel_lower l g) in *. set (upper := channel_upper l g) in *. set (S := slope_image l g slopes).
  pose proof (slope_image_range l g slopes Before A) as Range. fold lower upper S in Range.
  assert (PS : periodic T S) by apply extended_periodic.
  assert (At : forall j, (j < columns l)%nat -> at_units (before g) S j = slopes j).
  { intros j J. apply orb_prop in Copies as [None%Nat.eqb_eq%length_zero_iff_nil|];
      [|now apply (extended_at (columns l))].
    pose proof (channel_slopes l g slopes Before A j J) as Own. fold lower upper in Own. unfold at_units.
    specialize (Range (position (before g) j) (channel (before g) j)). set (a := channel _ j) in *.
    destruct (Z.ltb_spec (lower a) (upper a)) as [Open%Z.ltb_lt|?%IZR_le]; [|lra].
    destruct (@in_nil _ a). rewrite <- None. apply filter_In. split; [now apply in_below, Before|easy]. }
  set (V x a := S x a * W x a). assert (PV : periodic T V) by (intros x m; unfold V; now rewrite PS, PW).
  assert (Reads : forall i, (i < rows l)%nat -> at_units (after g) (applied (channels (before g)) (weight_taps g) V) i
                                                = rdot (weights l i) (fun j => slopes j * w j)).
  { apply (Rows T); try easy; [intros j J; now rewrite <- At, <- Units|]. intros a Below Padded. split.
    - apply orb_prop in Large as [|None%negb_true_iff]; [easy|]. rewrite some_false in None. now rewrite None in Padded.
    - intros y E. unfold V, S, slope_image, extended. fold T. rewrite E, Padded. lra. }
  set (error i := two places * w' i - rdot (map_row l i) (fun j => slopes j * w j)).
  destruct (error_image b l T (after g) e scale error After Sign) as (E & PE & Errors & Charged).
  { apply orb_prop in Exact as [Exact|]; [right|now left]. intros i I%Small. rewrite Exact, andb_false_r in I.
    fold (error i) in I. clear - I. simpl in I. cases; lra. }
  { intros v. now apply (rounding_charged b l e Hb scale w slopes). }
  pose proof (two_pos _ Places).
  set (W' x a := (applied (channels (before g)) (weight_taps g) V x a + E x a) / two places).
  exists (at_units (after g) W'). split.
  { intros i I Live. specialize (Reads i I). specialize (Errors i I). unfold at_units, W' in *. rewrite Reads, Errors.
    unfold error, map_row. rewrite Live. field. lra. }
  split; [easy|]. exists W'. split; [|easy]. cbn [form_torus laid kernel].
  split; [now apply grown_nonneg|apply tabled_periodic|apply symmetric_kernel_symmetric| |].
  { intros y m. unfold W'. now rewrite PE, (applied_periodic T _ _ _ PV). }
  intros v Pv. set (u := applied (channels (after g)) (mirrored (weight_taps g)) v).
  assert (PU : periodic T u) by now apply applied_periodic.
  set (d x a := (S x a - IZR (lower a)) * u x a).
  apply periodic_block_inequality with (g := v) (d := d) in Psd; try easy; [|apply tabled_periodic|..].
  2: intros y m; unfold d; now rewrite PS, PU.
  2: intros y a _ ?%Z.ltb_ge%IZR_le; unfold d; specialize (Range y a); replace (_ - _) with 0; lra.
  cbv zeta in Psd. fold u in Psd. set (covector y a := IZR (lower a) * u y a + d y a) in Psd.
  eapply (young b places shift Hb Places scale Sign); [|apply (Old covector)|apply (Charged v)|].
  - transitivity (dot_on T (channels (after g)) v (applied (channels (before g)) (weight_taps g) V)
      + dot_on T (channels (after g)) v E).
    + unfold dot_on, W'. generalize (applied (channels (before g)) (weight_taps g) V). intros. termwise y _.
      termwise a _.
      field. lra.
    + rewrite adjoint by easy. fold u. f_equal. unfold dot_on, covector, d, V. clearbody u. termwise y _. termwise a _.
      lra.
  - intros y m. unfold covector, d. now rewrite PS, PU.
  - eapply Rle_trans; [|apply Psd]. apply Rplus_le_compat_r. rewrite <- (Rplus_0_r (full_form _ _ _ _ _ _)) at 1.
    apply Rplus_le_compat_l, Rmult_le_pos; [lra|]. apply sum_of_nonneg. intros y _. apply sum_of_nonneg. intros a _.
    set (m := IZR (memo _ _ a)). assert (0 <= m).
    { apply IZR_le. unfold memo. destruct Z.ltb; [apply (read_numbers_ok _ _ _ _ Given)|easy]. }
    specialize (Range y a). unfold d. rewrite minus_IZR.
    assert (0 <= m * ((S y a - IZR (lower a)) * (IZR (upper a) - S y a)) * (u y a)²)
      by (repeat (apply Rle_0_sqr || apply Rmult_le_pos); lra).
    unfold Rsqr in *. lra.
Qed.
