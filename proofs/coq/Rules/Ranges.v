(** Ranges of the pre-activations, by linear bound propagation: the counterpart of crown.py. *)

From Lip Require Export Rules.Points.

(** What is known of a unit's graph. A bent one has its range, and the default slopes of its bounding lines. *)
Inductive graph := Zero | Straight | Bent (left right above below : Z).

(** A finished layer: the ranges of its outputs, and a bound on the sum of their magnitudes. *)
Record passed := { a_low : nat -> Z; a_high : nat -> Z; extent : Z; noise : Z; graphs : nat -> graph }.

(** For the upper (true) or lower bound of a unit, perhaps the slopes to use at some earlier units. *)
Definition slopes := nat -> nat -> option Z.
Definition hints := nat -> nat -> bool -> option slopes.
Definition no_hints : hints := fun _ _ _ => None.

Section Refine.
  Variable P : problem.
  Local Open Scope Z_scope.

  Definition curved (k i : nat) (lo hi : Z) : bool := relu P k i && (lo <=? 0) && (0 <=? hi).

  Definition graph_of (k i : nat) (r : range) : graph :=
    if negb (ranged P k i) || relu P k i && (high r <? 0) then Zero
    else if curved k i (low r) (high r)
    then Bent (low r) (high r) (Z.shiftl (high r) (bits P) / Z.max (high r - low r) 1)
              (if 0 <? high r + low r then one P else 0)
    else Straight.

  Definition output_end (k i : nat) (z : Z) : Z := if ranged P k i then if relu P k i then Z.max z 0 else z else 0.

  Definition pass (k : nat) (layer : nat -> range) : passed :=
    let n := width P k in
    let lo := memo n (fun i => output_end k i (low (layer i))) in
    let hi := memo n (fun i => output_end k i (high (layer i))) in
    let total := zsum n (fun i => Z.max (Z.abs (lo i)) (Z.abs (hi i))) in
    {| a_low := lo; a_high := hi; extent := total; noise := up total (bits P) + 1;
       graphs := memo n (fun i => graph_of k i (layer i)) |}.

  Definition line (hint : option Z) (g : graph) (c : Z) : Z :=
    match g with
    | Zero => 0
    | Straight => c
    | Bent _ _ above below =>
      down (c * match hint with Some s => s | None => if 0 <? c then above else below end) (bits P)
    end.

  (** The most by which c a exceeds m z. *)
  Definition gap (g : graph) (c m : Z) : Z :=
    match g with Bent l r _ _ => Z.max 0 (Z.max (- m * l) ((c - m) * r)) | _ => 0 end.

  (** An upper bound on on_z·z + total, for the layer after k. [total] has twice the usual number of bits. *)
  Fixpoint substitute (before : nat -> passed) (hinted : slopes) (k : nat) (on_z : nat -> Z) (total : Z) : Z :=
    let m := maps P (S k) in
    let L := before k in
    let n := width P k in
    let exact := vecmat n (width P (S k)) on_z (mweight m) in
    let c := memo n (fun j => down (exact j) (bits P)) in
    let total := total + b2z (some n (fun j => loses (exact j) (bits P))) * extent L
      + zsum (width P (S k)) (fun i => let u := on_z i in
                if u =? 0 then 0 else u * mbias m i + Z.abs u * (b2z (inexact m i) * noise L)) in
    match k with
    | O => up (total + zsum n (fun j => c j * (if 0 <? c j then a_high L j else a_low L j))) (bits P)
    | S k' =>
        let lines := memo n (fun j => if c j =? 0 then 0 else line (hinted k j) (graphs L j) (c j)) in
        substitute before hinted k' lines (total + zsum n (fun j => gap (graphs L j) (c j) (lines j)))
    end.

  Definition linear_bound (H : hints) (before : nat -> passed) (k i : nat) (side : bool) : Z :=
    substitute before (match H (S k) i side with Some s => s | None => fun _ _ => None end) k
      (set (fun _ => 0) i (if side then one P else - one P)) 0.

  Definition decide (k i : nat) (old : range) (lo hi : Z) : range :=
    let open := relu P k i && (least old <? most old) in
    {| low := lo; high := hi;
       least := if open && (0 <=? lo) then one P else least old;
       most := if open && (lo <? 0) && (hi <=? 0) then 0 else most old |}.

  (** The layer after k. If [fresh], its old ranges do not hold yet. *)
  Definition narrow (H : hints) (fresh : bool) (before : nat -> passed) (k : nat) (old : nat -> range) : nat -> range :=
    let m := maps P (S k) in
    let L := before k in
    let sums := memo (width P k) (fun j => a_high L j + a_low L j) in
    let spans := memo (width P k) (fun j => a_high L j - a_low L j) in
    memo (width P (S k)) (fun i =>
      let r := old i in
      if ranged P (S k) i then
        let centre := zdot (mweight m i) sums in
        let radius := zdot (mabs m i) spans in
        let doubt := b2z (inexact m i) * noise L in
        let lo := down (centre - radius) (bits P + 1) + mbias m i - doubt in
        let hi := up (centre + radius) (bits P + 1) + mbias m i + doubt in
        let lo := if fresh then lo else Z.max lo (low r) in
        let hi := if fresh then hi else Z.min hi (high r) in
        if (0 <? k)%nat && substitutes P && curved (S k) i lo hi
        then decide (S k) i r (Z.max lo (- linear_bound H before k i false)) (Z.min hi (linear_bound H before k i true))
        else decide (S k) i r lo hi
      else {| low := 0; high := 0; least := least r; most := most r |}).

  Fixpoint refine_to (H : hints) (fresh : bool) (X : region) (k : nat) : region * (nat -> passed) :=
    match k with
    | O => let layer := memo (width P 0) (X O) in let L := pass 0 layer in (fun _ => layer, fun _ => L)
    | S k =>
        let (Y, before) := refine_to H fresh X k in
        let layer := narrow H fresh before k (X (S k)) in
        (set Y (S k) layer, set before (S k) (pass (S k) layer))
    end.

  Definition refine (H : hints) (X : region) : region := fst (refine_to H false X (depth P)).

  Definition whole (k i : nat) : range :=
    let (lo, hi) := match k, box P i with
                    | O, (Some l, Some h) => if ranged P 0 i then (qdown l (bits P), qup h (bits P)) else (0, 0)
                    | _, _ => (0, 0)
                    end in
    {| low := lo; high := hi; least := if relu P k i then 0 else one P; most := one P |}.

  Definition root : region := fst (refine_to no_hints true whole (depth P)).

  Local Close Scope Z_scope.

  Variable z : nat -> vector.
  Hypotheses (WF : well_formed P) (Point : point P z).

  Local Notation u := (two (bits P)).
  Let Bits := bits_nonneg P WF.
  Let Positive := two_pos _ Bits.
  Let a (k : nat) : vector := masked P k (fun j => activate P k j (z k j)).

  Definition on_graph (k j : nat) (g : graph) : Prop :=
    match g with
    | Zero => a k j = 0
    | Straight => ranged P k j = true /\ a k j = z k j
    | Bent l r _ _ => ranged P k j = true /\ a k j = Rmax (z k j) 0 /\ IZR l <= z k j * u <= IZR r
    end.

  Record describes (k : nat) (L : passed) : Prop := {
    outputs_within : forall j, (j < width P k)%nat -> IZR (a_low L j) <= a k j * u <= IZR (a_high L j);
    extent_bounds : sum (width P k) (fun j => Rabs (a k j)) * u <= IZR (extent L);
    noise_bounds : sum (width P k) (fun j => Rabs (a k j)) + 1 <= IZR (noise L);
    graphs_hold : forall j, (j < width P k)%nat -> on_graph k j (graphs L j) }.

  Lemma pass_describes k layer : (forall j, (j < width P k)%nat -> range_fits P k j (layer j) (z k j)) ->
    describes k (pass k layer).
  Proof.
    intros F. set (L := pass k layer).
    assert (O : forall j, (j < width P k)%nat -> IZR (a_low L j) <= a k j * u <= IZR (a_high L j)).
    { intros j Fj%F. unfold range_fits in Fj. cbn. unfold memo, output_end, a, masked, activate.
      destruct (ranged P k j); [specialize (Fj eq_refl)|lra]. destruct (relu P k j); [|easy]. rewrite !max_IZR.
      cases; nra. }
    assert (E : sum (width P k) (fun j => Rabs (a k j)) * u <= IZR (extent L)).
    { change (extent L) with (zsum (width P k) (fun i => Z.max (Z.abs (a_low L i)) (Z.abs (a_high L i)))).
      rewrite zsum_real, <- sum_scale_r. apply sum_le. intros j ?%O. autorewrite with real. cases; lra. }
    split; auto.
    - change (noise L) with (up (extent L) (bits P) + 1)%Z. rewrite plus_IZR. pose proof (up_ge (extent L) _ Bits). nra.
    - intros j Fj%F. unfold range_fits in Fj. cbn. unfold memo, graph_of, curved, on_graph, a, masked, activate.
      destruct (ranged P k j); [specialize (Fj eq_refl)|easy]. destruct (relu P k j); [|easy]. simpl.
      destruct (Z.ltb_spec (high (layer j)) 0) as [?%IZR_lt|Hh%Z.leb_le]; [cases; nra|]. rewrite Hh.
      destruct (Z.leb_spec (low (layer j)) 0) as [|?%IZR_lt]; simpl; [easy|]. split; [easy|cases; nra].
  Qed.

  Lemma row_encloses k i L : is_unit P (S k) i -> ranged P (S k) i = true -> describes k L ->
    let m := maps P (S k) in
    Rabs (z (S k) i * u - rdot (mweight m i) (a k) - IZR (mbias m i)) <= IZR (b2z (inexact m i)) * IZR (noise L).
  Proof.
    intros U R [_ _ N _]. simpl. rewrite (maps_rounded P WF).
    pose proof (rounded_weight P _ _ _ WF Bits U (a k)) as W. pose proof (rounded_bias P _ (S k) i Bits) as B.
    unfold a in W at 1. rewrite dot_masked in W by easy. cbn [fan_in] in W.
    rewrite (point_affine P z Point) by eauto using ranged_biases.
    pose proof (b2z_range (inexact (rounded P (bits P) (S k)) i)). rewrite abs_le in *. nra.
  Qed.

  Lemma gap_bounds k j g hint c : on_graph k j g ->
    let m := (if c =? 0 then 0 else line hint g c)%Z in
    (m <> 0%Z -> ranged P k j = true) /\ IZR c * a k j * u <= IZR m * z k j * u + IZR (gap g c m).
  Proof.
    destruct g as [| |l r]; cbn [on_graph gap line].
    - intros ->. destruct (c =? 0)%Z; split; easy || lra.
    - intros [? ->]. destruct (Z.eqb_spec c 0) as [->|]; split; easy || lra.
    - intros (? & -> & ?).
      generalize (if (c =? 0)%Z then 0%Z
        else down (c * match hint with Some s => s | None => if (0 <? c)%Z then above else below end) (bits P)).
      intros m. split; [easy|]. autorewrite with real. destruct (Rle_dec 0 (z k j)).
      + assert (0 <= z k j * u) by nra. rewrite (Rmax_left (z k j)) by easy.
        destruct (Rle_dec (IZR m) (IZR c)); cases; nra.
      + assert (z k j * u <= 0) by nra. rewrite (Rmax_right (z k j)) by lra. destruct (Rle_dec 0 (IZR m)); cases; nra.
  Qed.

  Lemma substitute_bounds before hinted : forall k on_z total, (k < depth P)%nat ->
    (forall l, (l <= k)%nat -> describes l (before l)) ->
    (forall i, (i < width P (S k))%nat -> on_z i <> 0%Z -> ranged P (S k) i = true) ->
    sum (width P (S k)) (fun i => IZR (on_z i) * z (S k) i) * u + IZR total
      <= IZR (substitute before hinted k on_z total) * u.
  Proof.
    induction k as [k IH] using lt_wf_ind. intros on_z total Hk D R. pose proof (D k (le_n _)) as Dk.
    set (m := maps P (S k)). set (L := before k) in *. set (n := width P k).
    set (exact := vecmat n (width P (S k)) on_z (mweight m)). set (c j := down (exact j) (bits P)).
    set (lost := b2z (some n (fun j => loses (exact j) (bits P)))).
    set (rest := zsum (width P (S k)) (fun i => if on_z i =? 0 then 0
                   else on_z i * mbias m i + Z.abs (on_z i) * (b2z (inexact m i) * noise L))%Z).
    assert (Through : sum (width P (S k)) (fun i => IZR (on_z i) * z (S k) i) * u
                      <= sum n (fun j => IZR (exact j) * a k j) + IZR rest).
    { unfold exact, rest. rewrite vecmat_real, zsum_real.
      2: { intros i Hi. unfold m. rewrite (maps_rounded P WF). now apply (rounded_ascends P _ (S k)). }
      one_sum. apply sum_le. intros i Hi. destruct (Z.eqb_spec (on_z i) 0) as [->|N]; [lra|].
      pose proof (mul_le_abs (IZR (on_z i)) _ _ (row_encloses k i L (conj Hk Hi) (R i Hi N) Dk)).
      autorewrite with real. unfold m. lra. }
    assert (Round : sum n (fun j => IZR (exact j) * a k j)
      <= sum n (fun j => IZR (c j) * a k j * u) + IZR lost * IZR (extent L)).
    { apply Rle_trans with (sum n (fun j => IZR (c j) * a k j * u) + IZR lost * (sum n (fun j => Rabs (a k j)) * u)).
      2: { apply Rplus_le_compat_l, Rmult_le_compat_l; [apply b2z_range|apply Dk]. }
      rewrite <- sum_scale_r, <- sum_scale, <- sum_plus. apply sum_le. intros j Hj.
      pose proof (down_spec (exact j) _ Bits) as E. fold (c j) in E. unfold lost. destruct (some _ _) eqn:S.
      - destruct (loses _ _); simpl in *; cases; nra.
      - rewrite (proj1 (some_false _ _) S j Hj) in E. simpl in *. cases; nra. }
    destruct k as [|k]; cbn [substitute]; unfold memo; fold m L n; fold exact; fold lost rest.
    - eapply Rle_trans; [|now apply up_ge]. rewrite !plus_IZR, mult_IZR, (zsum_real n).
      match goal with |- _ <= _ + ?s => enough (sum n (fun j => IZR (c j) * a O j * u) <= s) by lra end.
      apply sum_le. intros j ?%(outputs_within _ _ Dk). fold (c j). rewrite mult_IZR.
      destruct (Z.ltb_spec 0 (c j)) as [?%IZR_lt|?%IZR_le]; nra.
    - pose proof (fun j Hj => gap_bounds _ j _ (hinted (S k) j) (c j) (graphs_hold _ _ Dk j Hj)) as Gap.
      eapply Rle_trans; [|apply IH; auto; [lia|intros j Hj; now apply Gap]].
      rewrite !plus_IZR, mult_IZR, (zsum_real n). fold n.
      match goal with |- _ <= ?s + (_ + ?g) => enough (sum n (fun j => IZR (c j) * a (S k) j * u) <= s + g) by lra end.
      rewrite <- (sum_scale_r n u (fun j => _ * z (S k) j)), <- sum_plus. apply sum_le. intros j Hj. now apply Gap.
  Qed.

  Lemma linear_bounds H before k i (side : bool) : is_unit P (S k) i -> ranged P (S k) i = true ->
    (forall l, (l <= k)%nat -> describes l (before l)) ->
    (if side then 1 else -1) * z (S k) i * u <= IZR (linear_bound H before k i side).
  Proof.
    intros [Hk Hi] R D. apply Rmult_le_reg_r with u; [easy|]. unfold linear_bound, set.
    eapply Rle_trans; [|apply substitute_bounds; auto; intros j _; now destruct (Nat.eqb_spec j i) as [->|]].
    rewrite (sum_single _ _ i Hi), Nat.eqb_refl.
    - destruct side; rewrite ?opp_IZR, one_real by easy; lra.
    - intros j _ ->%Nat.eqb_neq. lra.
  Qed.

  Lemma decide_fits k i old lo hi v : phase_fits P k i old v -> IZR lo <= v * u <= IZR hi ->
    fits P k i (decide k i old lo hi) v.
  Proof.
    intros (Sh & On & Off) B. split; [|easy]. pose proof (one_pos P WF). unfold phase_fits, slopes_shaped in *. simpl.
    destruct (relu P k i); [|easy]. destruct (Z.ltb_spec (least old) (most old)); [|easy]. simpl.
    rewrite Z.ltb_antisym. destruct (Z.leb_spec 0 lo) as [?%IZR_le|]; simpl; [repeat split; [lia|nra|easy]|].
    destruct (Z.leb_spec hi 0) as [?%IZR_le|]; [|easy]. repeat split; [lia|easy|nra].
  Qed.

  Lemma narrow_fits H fresh before k old i : is_unit P (S k) i -> (forall l, (l <= k)%nat -> describes l (before l)) ->
    phase_fits P (S k) i (old i) (z (S k) i) -> (fresh = false -> range_fits P (S k) i (old i) (z (S k) i)) ->
    fits P (S k) i (narrow H fresh before k old i) (z (S k) i).
  Proof.
    intros U D Ph Old. unfold narrow, memo.
    destruct (ranged P (S k) i) eqn:R; [|split; [easy|unfold range_fits; congruence]].
    pose proof (D k (le_n _)) as Dk. pose proof (row_encloses k i _ U R Dk) as Row. cbv zeta in Row.
    apply abs_le in Row.
    set (centre := zdot (mweight _ _) _). set (radius := zdot (mabs _ _) _).
    assert (Box : Rabs (2 * u * rdot (mweight (maps P (S k)) i) (a k) + -1 * IZR centre) <= IZR radius).
    { unfold centre, radius. rewrite !zdot_real, <- rdot_linear, (maps_rounded P WF). apply rounded_abs; auto.
      intros j ?%(outputs_within _ _ Dk). autorewrite with real. apply abs_le. lra. }
    apply abs_le in Box.
    pose proof (down_le (centre - radius) (bits P + 1) ltac:(lia)) as Lo.
    pose proof (up_ge (centre + radius) (bits P + 1) ltac:(lia)) as Hi.
    rewrite two_plus in Lo, Hi by easy. rewrite minus_IZR in Lo. rewrite plus_IZR in Hi. change (two 1) with 2 in *.
    set (lo := if fresh then _ else Z.max _ _). set (hi := if fresh then _ else Z.min _ _).
    assert (B : IZR lo <= z (S k) i * u <= IZR hi).
    { unfold lo, hi. destruct fresh; autorewrite with real; [split; nra|]. destruct (Old eq_refl R).
      split; [apply Rmax_lub|apply Rmin_glb]; auto; nra. }
    destruct (_ && _); apply decide_fits; auto. autorewrite with real.
    pose proof (linear_bounds H before k i true U R D). pose proof (linear_bounds H before k i false U R D).
    split; [apply Rmax_lub|apply Rmin_glb]; lra.
  Qed.

  Lemma refine_to_contains H fresh X :
    (forall k i, is_unit P k i ->
      phase_fits P k i (X k i) (z k i) /\ (k = O \/ fresh = false -> range_fits P k i (X k i) (z k i))) ->
    contains P (fst (refine_to H fresh X (depth P))) z.
  Proof.
    intros C. enough (G : forall k, (k <= depth P)%nat -> forall l, (l <= k)%nat ->
      describes l (snd (refine_to H fresh X k) l) /\
      forall i, (i < width P l)%nat -> fits P l i (fst (refine_to H fresh X k) l i) (z l i)) by (intros k i [];
        now apply G).
    induction k; intros Hk l Hl; simpl.
    - replace l with O by lia. split; [apply pass_describes|split]; intros; apply C; auto; now split.
    - destruct (refine_to H fresh X k) as [Y before]. simpl in *. unfold set.
      destruct (Nat.eqb_spec l (S k)) as [->|]; [|apply IHk; lia].
      assert (F : forall i, (i < width P (S k))%nat ->
        fits P (S k) i (narrow H fresh before k (X (S k)) i) (z (S k) i)).
      { intros i Hi. destruct (C (S k) i); [easy|]. apply narrow_fits; auto; [easy|]. intros; apply IHk; lia. }
      split; [apply pass_describes|]; intros; now apply F.
  Qed.

  Theorem refine_contains H X : contains P X z -> contains P (refine H X) z.
  Proof. intros C. apply refine_to_contains. now intros k i []%C. Qed.

  Theorem root_contains : contains P root z.
  Proof.
    apply refine_to_contains. intros k i U. pose proof (one_pos P WF). unfold whole. split.
    - destruct (match k with O => _ | _ => _ end). unfold phase_fits, slopes_shaped. simpl.
      destruct (relu P k i); repeat split; easy || lia.
    - intros [->|]; [|easy]. intros R. pose proof (point_in_box P z Point i (proj2 U)) as B.
      destruct (ranged_inputs P WF i R) as (l & h & E). rewrite E, R in *. destruct B. simpl in *.
      pose proof (qdown_spec l _ Bits). pose proof (qup_ge h _ Bits). nra.
  Qed.
End Refine.
