(** Ranges of the pre-activations, by linear bound propagation: the counterpart of crown.py. *)

From Lip Require Export Rules.Zonotope Rules.Balls Rules.Points.

(** What is known of a unit's graph. A bent one is a ReLU, with its range and the default slopes of its
    bounding lines. *)
Inductive graph := Zero | Straight | Bent (left right above below : Z) | Curved (p : polygon).

(** A finished layer: the ranges of its outputs, and a bound on the sum of their magnitudes. *)
Record passed := { a_low : nat -> Z; a_high : nat -> Z; extent : Z; noise : Z; graphs : nat -> graph }.

(** For the upper (true) or lower bound of a unit, perhaps the slopes to use at some earlier units. *)
Definition slopes := nat -> nat -> option Z.
Definition hints := nat -> nat -> bool -> option slopes.
Definition no_hints : hints := fun _ _ _ => None.

Section Refine.
  Variable P : problem.
  Local Open Scope Z_scope.

  Definition curved (k i : nat) (lo hi : Z) : bool := if smooth P k i then true else relu P k i && (lo <=? 0) &&
    (0 <=? hi).

  Definition graph_of (k i : nat) (r : range) : graph :=
    if negb (ranged P k i) || relu P k i && (high r <? 0) then Zero
    else if smooth P k i then Curved (outline (drawn r))
    else if curved k i (low r) (high r)
    then Bent (low r) (high r) (Z.shiftl (high r) (bits P) / Z.max (high r - low r) 1)
              (if 0 <? high r + low r then one P else 0)
    else Straight.

  Definition output_end (k i : nat) (z on_curve : Z) : Z :=
    if ranged P k i then if smooth P k i then on_curve else if relu P k i then Z.max z 0 else z else 0.

  Definition pass (k : nat) (layer : nat -> range) : passed :=
    let n := width P k in
    let lo := memo n (fun i => let r := layer i in output_end k i (low r) (value_low (drawn r))) in
    let hi := memo n (fun i => let r := layer i in output_end k i (high r) (value_high (drawn r))) in
    let total := zsum n (fun i => Z.max (Z.abs (lo i)) (Z.abs (hi i))) in
    {| a_low := lo; a_high := hi; extent := total; noise := up total (bits P) + 1;
       graphs := memo n (fun i => graph_of k i (layer i)) |}.

  Definition line (hint : option Z) (g : graph) (c : Z) : Z :=
    match g with
    | Zero => 0
    | Straight => c
    | Bent _ _ above below | Curved (Build_polygon _ _ above below) =>
      down (c * match hint with Some s => s | None => if 0 <? c then above else below end) (bits P)
    end.

  (** The most by which c a exceeds m z. *)
  Definition gap (g : graph) (c m : Z) : Z :=
    match g with
    | Bent l r _ _ => Z.max 0 (Z.max (- m * l) ((c - m) * r))
    | Curved p => if (c =? 0) && (m =? 0) then 0 else polygon_peak p c m
    | _ => 0
    end.

  (** The most by which c z exceeds c times the rounded weights' sum, at unit j of the layer after L. *)
  Definition bias_term (m : affine) (L : passed) (j : nat) (c : Z) : Z :=
    if inexact m j then c * mbias m j + Z.abs c * noise L else c * mbias m j.

  (** Turn the terms of on_a into terms on the z of the same layer, and add what is left over to [total]. *)
  Fixpoint linearise (m : affine) (L : passed) (graphs : nat -> graph) (hinted : nat -> option Z)
      (on_a on_z : zrow) (total : Z) : zrow * Z :=
    match on_a with
    | [] => (on_z, total)
    | (j, c) :: rest =>
        match graphs j with
        | Zero => linearise m L graphs hinted rest on_z total
        | Straight => linearise m L graphs hinted rest ((j, c) :: on_z) (total + bias_term m L j c)
        | _ => let g := graphs j in
               let l := line (hinted j) g c in
               linearise m L graphs hinted rest ((j, l) :: on_z) (total + gap g c l + bias_term m L j l)
        end
    end.

  (** An upper bound on on_a·a + total, for the outputs a of layer k. [total] has twice the usual number of bits.
      Only the terms that are not 0 are listed: behind a unit of a convolution they are few. *)
  Fixpoint substitute (before : nat -> passed) (hinted : slopes) (k : nat) (on_a : zrow) (total : Z) : Z :=
    match k with
    | O => let (L, n) := (before O, width P 0) in
           up (total + support (bits P) n (cut_by P) (a_low L) (a_high L) (scattered n on_a)) (bits P)
    | S l =>
        let (m, L) := (maps P k, before l) in
        let (on_z, total) := linearise m L (graphs (before k)) (hinted k) on_a [] total in
        let exact := sparse_vecmat (width P l) on_z (mweight m) in
        substitute before hinted l (map (fun p => (fst p, down (snd p) (bits P))) exact)
          (total + b2z (existsb (fun p => loses (snd p) (bits P)) exact) * extent L)
    end.

  Definition linear_bound (H : hints) (before : nat -> passed) (k i : nat) (side : bool) : Z :=
    let (m, sign) := (maps P (S k), if side then 1 else -1) in
    substitute before (match H (S k) i side with Some s => s | None => fun _ _ => None end) k
      (sparse_vecmat (width P k) [(i, sign)] (mweight m)) (bias_term m (before k) i (sign * one P)).

  Definition with_ends (r : range) (lo hi : Z) : range := Build_range lo hi (least r) (most r) (drawn r).

  (** The range of a unit with lo <= z <= hi. If an activation gives no answer, its earlier one still holds. *)
  Definition decide (fresh : bool) (k i : nat) (old : range) (lo hi : Z) : range :=
    match smooth P k i with
    | None =>
        let open := relu P k i && (least old <? most old) in
        Build_range lo hi (if open && (0 <=? lo) then one P else least old)
          (if open && (lo <? 0) && (hi <=? 0) then 0 else most old) no_envelope
    | Some c =>
        let same := negb fresh && (lo =? low old) && (hi =? high old) in
        match (if same then None else relax (ask P) c (bits P) lo hi) with
        | None => with_ends old lo hi
        | Some e =>
            let unknown := if fresh then if all_slopes (ask P) c (bits P) then false else true else false in
            let (l, m) := if unknown then (slope_low e, slope_high e) else (least old, most old) in
            let l := if l <? m then Z.max l (slope_low e) else l in
            Build_range lo hi l (Z.max (Z.min m (slope_high e)) l) e
        end
    end.

  Definition meet (a b : Z * Z) : Z * Z := (Z.max (fst a) (fst b), Z.min (snd a) (snd b)).

  Definition passage_of (g : graph) : passage :=
    match g with
    | Zero => Dropped
    | Straight => Kept
    | _ => let slope := line None g (one P) in Relaxed slope (- gap g (- one P) (- slope)) (gap g (one P) slope)
    end.

  (** Perhaps a zonotope around the pre-activations after layer k, from that around its own. *)
  Definition next_zonotope (k : nat) (L : passed) (own : option zonotope) : option zonotope :=
    if by_zonotope P then
      Some (mapped (bits P) (width P k) (width P (S k)) (maps P (S k)) (noise L)
              match own with
              | Some Y => relaxed (bits P) (width P k) (fun i => passage_of (graphs L i)) Y
              | None => of_box (width P k) (a_low L) (a_high L)
              end)
    else None.

  (** The layer after k. If [fresh], its old ranges do not hold yet. *)
  Definition narrow (H : hints) (fresh : bool) (before : nat -> passed) (k : nat) (Y : option zonotope)
    (old : nat -> range) : nat -> range :=
    let m := maps P (S k) in
    let L := before k in
    let plain := image_range (bits P) m (width P k) (a_low L) (a_high L) (noise L) in
    let ball := if (k =? 0)%nat then cut_by P else None in
    let on_ball := option_map (fun B => first_layer (bits P) (width P k) B m (noise L)) ball in
    let by_crown := substitutes P && if ball then true else (0 <? k)%nat in
    parallel (width P (S k)) (fun i =>
      let r := old i in
      if ranged P (S k) i then
        let first := match Y with Some Y => meet (plain i) (zonotope_range Y i) | None => plain i end in
        let second := match on_ball with Some ends => ends i | None => first end in
        let (lo, hi) := (Z.max (fst first) (fst second), Z.min (snd first) (snd second)) in
        let lo := if fresh then lo else Z.max lo (low r) in
        let hi := if fresh then hi else Z.min hi (high r) in
        if by_crown && curved (S k) i lo hi
        then decide fresh (S k) i r (Z.max lo (- linear_bound H before k i false))
               (Z.min hi (linear_bound H before k i true))
        else decide fresh (S k) i r lo hi
      else with_ends r 0 0).

  Fixpoint refine_to (H : hints) (fresh : bool) (X : region) (k : nat) : region * ((nat -> passed) * option zonotope) :=
    match k with
    | O => let layer := memo (width P 0) (X O) in let L := pass 0 layer in (fun _ => layer, (fun _ => L, None))
    | S k =>
        let '(Y, (before, enclosing)) := refine_to H fresh X k in
        let enclosing := next_zonotope k (before k) enclosing in
        let layer := narrow H fresh before k enclosing (X (S k)) in
        (set Y (S k) layer, (set before (S k) (pass (S k) layer), enclosing))
    end.

  (** If the inputs' box misses the ball, their bounds are made to cross. *)
  Definition refine (H : hints) (X : region) : region :=
    let Y := fst (refine_to H false X (depth P)) in
    if match cut_by P with
       | Some B => misses (bits P) (width P 0) B (fun i => low (X O i)) (fun i => high (X O i))
       | None => false
       end
    then set Y 0 (fun i => let r := Y O i in with_ends r (low r) (low r - 1)) else Y.

  Definition whole (k i : nat) : range :=
    let (lo, hi) := match k, box P i with
                    | O, (Some l, Some h) => if ranged P 0 i then (qdown l (bits P), qup h (bits P)) else (0, 0)
                    | _, _ => (0, 0)
                    end in
    let (l, m) := match smooth P k i with
                  | Some c => match all_slopes (ask P) c (bits P) with Some slopes => slopes | None => (0, 0) end
                  | None => (if relu P k i then 0 else one P, one P)
                  end in
    Build_range lo hi l m no_envelope.

  (** A smooth unit has an enclosure on its range, or if it has no range, bounds on all its slopes. *)
  Definition answered (k i : nat) (r : range) : bool :=
    match smooth P k i with
    | Some c => if ranged P k i then if relax (ask P) c (bits P) (low r) (high r) then true else false
                else if all_slopes (ask P) c (bits P) then true else false
    | None => true
    end.

  Definition root : result region :=
    let X := fst (refine_to no_hints true whole (depth P)) in
    require every (S (depth P)) (fun k => every (width P k) (fun i => answered k i (X k i)))
      else "a smooth unit may be undefined or too steep within the bounds on its argument";
    Ok X.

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
    | Curved p => ranged P k j = true /\ in_polygon p (z k j * u) (a k j * u)
    end.

  Record describes (k : nat) (L : passed) : Prop := {
    outputs_within : forall j, (j < width P k)%nat -> IZR (a_low L j) <= a k j * u <= IZR (a_high L j);
    extent_bounds : sum (width P k) (fun j => Rabs (a k j)) * u <= IZR (extent L);
    noise_bounds : sum (width P k) (fun j => Rabs (a k j)) + 1 <= IZR (noise L);
    graphs_hold : forall j, (j < width P k)%nat -> on_graph k j (graphs L j) }.

  Lemma pass_describes k layer : (forall j, (j < width P k)%nat -> fits P k j (layer j) (z k j)) ->
    describes k (pass k layer).
  Proof.
    intros F. set (L := pass k layer).
    assert (O : forall j, (j < width P k)%nat -> IZR (a_low L j) <= a k j * u <= IZR (a_high L j)).
    { intros j [Ph Fj]%F. unfold phase_fits, range_fits in *. cbn. unfold memo, output_end, a, masked, activate.
      destruct (ranged P k j); [specialize (Fj eq_refl)|lra]. destruct (smooth P k j); [now apply Ph|]. clear Ph.
      destruct (relu P k j); [|easy]. rewrite !max_IZR.
      cases; nra. }
    assert (E : sum (width P k) (fun j => Rabs (a k j)) * u <= IZR (extent L)).
    { change (extent L) with (zsum (width P k) (fun i => Z.max (Z.abs (a_low L i)) (Z.abs (a_high L i)))).
      rewrite zsum_real, <- sum_scale_r. apply sum_le. intros j ?%O. autorewrite with real. cases; lra. }
    split; auto.
    - change (noise L) with (up (extent L) (bits P) + 1)%Z. rewrite plus_IZR. pose proof (up_ge (extent L) _ Bits). nra.
    - intros j [Ph Fj]%F. unfold phase_fits, range_fits in *. cbn.
      unfold memo, graph_of, curved, on_graph, a, masked, activate.
      destruct (ranged P k j); [specialize (Fj eq_refl)|easy]. destruct (smooth P k j) eqn:Sm.
      { apply smooth_hidden in Sm as [-> _]; [|easy]. split; [easy|now apply Ph]. }
      clear Ph. destruct (relu P k j); [|easy]. simpl.
      destruct (Z.ltb_spec (high (layer j)) 0) as [?%IZR_lt|Hh%Z.leb_le]; [cases; nra|]. rewrite Hh.
      destruct (Z.leb_spec (low (layer j)) 0) as [|?%IZR_lt]; simpl; [easy|]. split; [easy|cases; nra].
  Qed.

  Lemma row_encloses k i L : is_unit P (S k) i -> ranged P (S k) i = true -> describes k L ->
    let m := maps P (S k) in
    Rabs (z (S k) i * u - rdot (mweight m i) (a k) - IZR (mbias m i)) <= IZR (b2z (inexact m i)) * IZR (noise L).
  Proof.
    intros U R [_ _ N _]. simpl. rewrite (maps_rounded P WF).
    pose proof (rounded_weight P _ _ _ WF Bits U (a k)) as W. pose proof (rounded_bias P _ (S k) i WF Bits U) as B.
    unfold a in W at 1. rewrite dot_masked in W by easy. cbn [fan_in] in W.
    rewrite (point_affine P z Point) by eauto using ranged_biases.
    pose proof (b2z_range (inexact (rounded P (bits P) (S k)) i)). rewrite abs_le in *. nra.
  Qed.

  Lemma inputs_about B : cut_by P = Some B -> exists c, about (bits P) (width P 0) (width P 1) (maps P 1) B c (a 0).
  Proof.
    intros [Ranged [c About]]%(point_in_ball P z Point). exists c. revert About. apply about_ext.
    intros i I. unfold a, masked, activate. now rewrite Ranged, inputs_plain, inputs_straight.
  Qed.

  Lemma gap_bounds k j g hint c : on_graph k j g ->
    let m := line hint g c in IZR c * a k j * u <= IZR m * z k j * u + IZR (gap g c m).
  Proof.
    destruct g as [| |l r|p]; cbn [on_graph]; [intros ->; simpl; lra|intros [_ ->]; simpl; lra|..];
      generalize (line hint); intros f; cbn [gap]; set (m := f _ c).
    - intros (? & -> & ?). autorewrite with real. destruct (Rle_dec 0 (z k j)).
      + assert (0 <= z k j * u) by nra. rewrite (Rmax_left (z k j)) by easy.
        destruct (Rle_dec (IZR m) (IZR c)); cases; nra.
      + assert (z k j * u <= 0) by nra. rewrite (Rmax_right (z k j)) by lra. destruct (Rle_dec 0 (IZR m)); cases; nra.
    - intros [? In]. pose proof (polygon_peak_bounds p c m _ _ In). destruct (_ && _) eqn:E; [|lra].
      apply andb_true_iff in E as [C%Z.eqb_eq M%Z.eqb_eq]. rewrite M, C. lra.
  Qed.

  Let weighted (k : nat) : vector := fun i => rdot (mweight (maps P (S k)) i) (a k).
  Let in_layer (k : nat) (c : zrow) : Prop := forall p, In p c -> (fst p < width P k)%nat.

  Lemma bias_term_bounds k i L c : is_unit P (S k) i -> ranged P (S k) i = true -> describes k L ->
    IZR c * z (S k) i * u <= IZR c * weighted k i + IZR (bias_term (maps P (S k)) L i c).
  Proof.
    intros U R D. pose proof (mul_le_abs (IZR c) _ _ (row_encloses k i L U R D)). unfold bias_term, weighted.
    destruct (inexact _ i); autorewrite with real; cbn [b2z] in *; lra.
  Qed.

  Lemma linearise_bounds k L L' hinted : (k < depth P)%nat -> describes k L -> describes (S k) L' ->
    forall on_a on_z total, in_layer (S k) on_a -> in_layer (S k) on_z ->
    let found := linearise (maps P (S k)) L (graphs L') hinted on_a on_z total in
    in_layer (S k) (fst found) /\
    rdot on_a (a (S k)) * u + rdot on_z (weighted k) + IZR total <= rdot (fst found) (weighted k) + IZR (snd found).
  Proof.
    intros Hk D D'. induction on_a as [|[j c] rest IH]; intros on_z total A Z; [split; simpl; easy || lra|].
    pose proof (A _ (or_introl eq_refl) : (j < _)%nat) as J. pose proof (graphs_hold _ _ D' j J) as G.
    pose proof (gap_bounds _ _ _ (hinted j) c G) as Gap. cbv zeta in Gap.
    pose proof (fun R => bias_term_bounds k j L (line (hinted j) (graphs L' j) c) (conj Hk J) R D) as Bias.
    cbn [linearise rdot]. destruct (graphs L' j); [|specialize (Bias (proj1 G))..].
    all: match goal with |- context [linearise _ _ _ _ _ ?r ?t] => destruct (IH r t) as [I B] end;
      try (intros ? ?; apply A; now right); try (intros ? [<-|]; now auto); try easy.
    all: split; [exact I|]; cbn [rdot] in B; rewrite ?plus_IZR in B; try lra; cbn [line gap] in *; lra.
  Qed.

  Lemma carried_back k on_z : (k < depth P)%nat -> in_layer (S k) on_z ->
    rdot (sparse_vecmat (width P k) on_z (mweight (maps P (S k)))) (a k) = rdot on_z (weighted k).
  Proof.
    intros Hk I. apply sparse_vecmat_real. intros p ?%I. rewrite (maps_rounded P WF).
    now apply (rounded_ascends P _ (S k)).
  Qed.

  Lemma rounding_bounds k L f : describes k L -> let exact := nonzeros (width P k) f in
    rdot exact (a k) <= rdot (map (fun p => (fst p, down (snd p) (bits P))) exact) (a k) * u
                        + IZR (b2z (existsb (fun p => loses (snd p) (bits P)) exact)) * IZR (extent L).
  Proof.
    intros D exact. destruct (existsb _ exact) eqn:E; unfold exact; cbn [b2z].
    all: rewrite (nonzeros_real _ _ (fun c => down c (bits P))), nonzeros_dot by apply Z.shiftr_0_l.
    - eapply Rle_trans; [|apply Rplus_le_compat_l, Rmult_le_compat_l, D; lra]. one_sum. apply sum_le. intros j _.
      pose proof (down_spec (f j) _ Bits). destruct (loses _ _); simpl in *; cases; nra.
    - rewrite Rmult_0_l, Rplus_0_r. one_sum. apply sum_le. intros j J. pose proof (down_spec (f j) _ Bits) as S.
      destruct (Z.eq_dec (f j) 0) as [->|N]; [unfold down; rewrite Z.shiftr_0_l; lra|].
      destruct (loses (f j) _) eqn:Lost.
      2: { replace (IZR (f j)) with (IZR (down (f j) (bits P)) * u) by (simpl in S; lra). lra. }
      apply not_true_iff_false in E as [].
      apply existsb_exists. exists (j, f j). split; [now apply nonzeros_in|easy].
  Qed.

  Lemma substitute_bounds before hinted : forall k on_a total, (k < depth P)%nat ->
    (forall l, (l <= k)%nat -> describes l (before l)) -> in_layer k on_a ->
    rdot on_a (a k) * u + IZR total <= IZR (substitute before hinted k on_a total) * u.
  Proof.
    induction k as [|k IH]; intros on_a total Hk D I; cbn [substitute].
    - eapply Rle_trans; [|now apply up_ge]. rewrite plus_IZR, Rplus_comm, <- (scattered_real _ _ _ I).
      apply Rplus_le_compat_l, (support_bounds _ _ (width P 1) (maps P 1)); [now apply D|apply inputs_about].
    - destruct (linearise_bounds k (before k) (before (S k)) (hinted (S k))) with on_a (@nil (nat * Z)) total
        as [Z B]; auto; [lia|easy|].
      destruct (linearise _ _ _ _ _ _ _) as [on_z next]. cbn [fst snd rdot] in Z, B.
      rewrite <- (carried_back k on_z) in B by (easy || lia). eapply Rle_trans; [|apply IH; auto; [lia|]].
      + pose proof (fun f => rounding_bounds k _ f (D k (le_S _ _ (le_n _)))) as Round. unfold sparse_vecmat in *.
        specialize (Round (fun j => zdot on_z (fun i => entry (mweight (maps P (S k)) i) j))). cbv zeta in Round.
        rewrite plus_IZR, mult_IZR. lra.
      + now intros p ([j c] & <- & ?%nonzeros_in)%in_map_iff.
  Qed.

  Lemma linear_bounds H before k i (side : bool) : is_unit P (S k) i -> ranged P (S k) i = true ->
    (forall l, (l <= k)%nat -> describes l (before l)) ->
    (if side then 1 else -1) * z (S k) i * u <= IZR (linear_bound H before k i side).
  Proof.
    intros U R D. apply Rmult_le_reg_r with u; [easy|]. unfold linear_bound.
    eapply Rle_trans; [|apply substitute_bounds; [apply U|easy|now intros [j c] ?%nonzeros_in]].
    rewrite carried_back; [|apply U|intros p [<-|[]]; apply U].
    pose proof (bias_term_bounds k i _ ((if side then 1 else -1) * one P) U R (D k (le_n _))) as B.
    rewrite mult_IZR, one_real in B by easy. destruct side; cbn [rdot]; lra.
  Qed.

  (** What is known of a unit before its layer is narrowed. *)
  Definition prior (fresh : bool) (k i : nat) (r : range) (v : R) : Prop :=
    match fresh, smooth P k i with
    | true, Some c => forall slopes, all_slopes (ask P) c (bits P) = Some slopes -> (least r, most r) = slopes
    | true, None => phase_fits P k i r v
    | false, _ => fits P k i r v
    end.

  Lemma decide_ends fresh k i old lo hi : low (decide fresh k i old lo hi) = lo /\ high (decide fresh k i old lo hi)
    = hi.
  Proof.
    unfold decide. destruct (smooth P k i); [|easy]. destruct (if _ && _ then None else _); [|easy].
    now destruct (if fresh then _ else false).
  Qed.

  Lemma decide_fits fresh k i old lo hi v : ranged P k i = true -> prior fresh k i old v -> IZR lo <= v * u <= IZR hi ->
    (fresh = true -> answered k i (decide fresh k i old lo hi) = true) -> fits P k i (decide fresh k i old lo hi) v.
  Proof.
    intros R Old B Answered. unfold answered in Answered. destruct (decide_ends fresh k i old lo hi) as [Lo Hi].
    split; [|intros _; now rewrite Lo, Hi]. rewrite R, Lo, Hi in Answered. clear Lo Hi.
    unfold prior, fits, phase_fits, decide in *. destruct (smooth P k i) as [c|].
    - destruct (if _ && _ then None else _) as [e|] eqn:E.
      2: { destruct fresh; [|apply Old]. simpl in E. rewrite E in Answered. now specialize (Answered eq_refl). }
      destruct (_ && _); [easy|]. destruct (relax_true _ (asks_truly P WF) _ _ _ _ _ v (bits_large P WF) E B)
        as [Reg In].
      destruct (if if fresh then _ else false then _ else _) as [l m] eqn:Start.
      split; [easy|split; [|easy]]. intros s Sl. pose proof (envelope_slope _ _ _ _ In s Sl) as New.
      assert (IZR l <= s * u <= IZR m).
      { destruct fresh; [destruct (all_slopes _ _ _) eqn:All|]; injection Start as <- <-; [|easy|now apply Old].
        rewrite <- (Old _ eq_refl) in All. now apply (all_slopes_true _ (asks_truly P WF) _ _ _ _ v Bits All). }
      cbn [least most]. destruct (l <? m)%Z; autorewrite with real; cases; lra.
    - assert (Ph : slopes_shaped P k i old /\ (relu P k i = true -> least old = one P -> 0 <= v) /\
                   (most old = 0%Z -> v <= 0)) by (destruct fresh; apply Old).
      destruct Ph as (Sh & On & Off). clear Old Answered. pose proof (one_pos P WF). unfold slopes_shaped in *. simpl.
      destruct (relu P k i); [|easy]. destruct (Z.ltb_spec (least old) (most old)); [|easy]. simpl.
      rewrite Z.ltb_antisym. destruct (Z.leb_spec 0 lo) as [?%IZR_le|]; simpl; [repeat split; [lia|nra|easy]|].
      destruct (Z.leb_spec hi 0) as [?%IZR_le|]; [|easy]. repeat split; [lia|easy|nra].
  Qed.

  Lemma unranged_fits fresh k i old v : ranged P k i = false -> prior fresh k i old v ->
    (fresh = true -> answered k i (with_ends old 0 0) = true) -> fits P k i (with_ends old 0 0) v.
  Proof.
    unfold prior, answered, fits, phase_fits, range_fits. intros -> Old Answered. split; [|easy].
    destruct fresh; [|apply Old]. destruct (smooth P k i) as [c|]; [|easy]. specialize (Answered eq_refl).
    destruct (all_slopes _ _ _) eqn:All; [|easy]. rewrite <- (Old _ eq_refl) in All.
    now destruct (all_slopes_true _ (asks_truly P WF) _ _ _ _ v Bits All).
  Qed.

  Lemma passage_passes k j g : is_unit P k j -> on_graph k j g ->
    passes (bits P) (is_unit P k j /\ ranged P k j = true) (passage_of g) (z k j * u) (a k j * u).
  Proof.
    intros U On. pose proof (one_pos P WF). set (slope := line None g (one P)).
    pose proof (gap_bounds k j g None (one P) On) as Above.
    pose proof (gap_bounds k j g (Some slope) (- one P) On) as Below.
    cbv zeta in Above, Below. fold slope in Above.
    assert (Opposite : down (- one P * slope) (bits P) = (- slope)%Z).
    { unfold down, one. rewrite Z.shiftl_1_l, Z.shiftr_div_pow2, Z.mul_opp_comm, Z.mul_comm by easy.
      apply Z.div_mul. lia. }
    destruct g as [| |l r above below|[]]; unfold passage_of, passes; fold slope; cbn [on_graph] in On;
      [rewrite On; lra|now destruct On as [? ->]|..]; cbn [line] in Below; rewrite Opposite, !opp_IZR in Below;
      rewrite opp_IZR, one_real in * by easy; (split; [easy|lra]).
  Qed.

  Definition encloses_layer (k : nat) (Y : option zonotope) : Prop :=
    match Y with
    | Some Y => in_zonotope (fun i => is_unit P k i /\ ranged P k i = true) Y (fun i => z k i * u)
    | None => True
    end.

  Lemma next_encloses k L own : (k <= depth P)%nat -> describes k L -> encloses_layer k own ->
    encloses_layer (S k) (next_zonotope k L own).
  Proof.
    intros K D Own. unfold next_zonotope. destruct (by_zonotope P); [|easy].
    apply (mapped_holds _ Bits _ _ _ _ _ _ (a k)).
    - destruct own; [|apply of_box_holds, D]. apply (relaxed_holds _ Bits _ _ _ _ _ _ Own). intros j J.
      now apply passage_passes, D.
    - intros i [U R]. split; [apply U|]. split; [|now apply row_encloses]. rewrite (maps_rounded P WF). do 2 eexists.
      split; [now apply rounded_rounds|now apply (rows_ascend P WF (S k))].
  Qed.

  Lemma narrow_fits H fresh before k Y old i : is_unit P (S k) i ->
    (forall l, (l <= k)%nat -> describes l (before l)) -> encloses_layer (S k) Y ->
    prior fresh (S k) i (old i) (z (S k) i) ->
    (fresh = true -> answered (S k) i (narrow H fresh before k Y old i) = true) ->
    fits P (S k) i (narrow H fresh before k Y old i) (z (S k) i).
  Proof.
    intros U D Encloses Old. unfold narrow, parallel.
    destruct (ranged P (S k) i) eqn:R; [|now apply unranged_fits].
    pose proof (D k (le_n _)) as Dk. pose proof (row_encloses k i _ U R Dk) as Row. cbv zeta in Row.
    pose proof (rounded_rounds P WF _ _ _ Bits U) as Rounds. rewrite <- (maps_rounded P WF) in Rounds.
    pose proof (image_range_bounds _ _ _ _ _ _ _ _ _ _ _ Bits Rounds (rows_ascend P WF _ _ U)
      (outputs_within _ _ Dk) Row)
      as Plain.
    set (first := match Y with Some _ => _ | None => _ end).
    assert (First : IZR (fst first) <= z (S k) i * u <= IZR (snd first)).
    { destruct Y; [|easy]. pose proof (range_holds _ _ _ i Encloses (conj U R)). unfold first, meet. cbn [fst snd].
      rewrite max_IZR, min_IZR. now split; [apply Rmax_lub|apply Rmin_glb]. }
    set (ball := if (k =? 0)%nat then _ else _).
    set (second := match option_map _ ball with Some _ => _ | None => _ end).
    assert (Cut : IZR (fst second) <= z (S k) i * u <= IZR (snd second)).
    { unfold second, ball. destruct k; [|easy]. cbn [Nat.eqb]. destruct (cut_by P) as [B|] eqn:E; [|easy].
      destruct (inputs_about B E) as [c About].
      exact (first_layer_bounds _ _ _ _ _ Bits _ _ _ _ _ _ _ About (proj2 U) Rounds (rows_ascend P WF _ _ U) Row). }
    set (lo := if fresh then _ else Z.max _ _). set (hi := if fresh then _ else Z.min _ _).
    assert (B : IZR lo <= z (S k) i * u <= IZR hi).
    { unfold lo, hi. destruct fresh; [|destruct (proj2 Old R)]; rewrite !max_IZR, !min_IZR;
        split; repeat (apply Rmax_lub || apply Rmin_glb); easy. }
    destruct (_ && _); apply decide_fits; auto. autorewrite with real.
    pose proof (linear_bounds H before k i true U R D). pose proof (linear_bounds H before k i false U R D).
    split; [apply Rmax_lub|apply Rmin_glb]; lra.
  Qed.

  Lemma refine_to_contains H fresh X :
    (forall i, is_unit P 0 i -> fits P 0 i (X O i) (z O i)) ->
    (forall k i, is_unit P k i -> prior fresh k i (X k i) (z k i)) ->
    (fresh = true -> forall k i, is_unit P k i -> answered k i (fst (refine_to H fresh X (depth P)) k i) = true) ->
    contains P (fst (refine_to H fresh X (depth P))) z.
  Proof.
    intros Inputs C. enough (G : forall k, (k <= depth P)%nat ->
      (fresh = true -> forall l i, (l <= k /\ i < width P l)%nat -> answered l i (fst (refine_to H fresh X k) l i)
        = true) ->
      encloses_layer k (snd (snd (refine_to H fresh X k))) /\
      forall l, (l <= k)%nat -> describes l (fst (snd (refine_to H fresh X k)) l) /\
      forall i, (i < width P l)%nat -> fits P l i (fst (refine_to H fresh X k) l i) (z l i))
      by (intros A k i []; now apply (G _ (le_n _) A)).
    induction k; intros Hk A; simpl in *.
    - split; [easy|]. intros l Hl. replace l with O by lia. split; [apply pass_describes|]; intros; now apply Inputs.
    - destruct (refine_to H fresh X k) as [Y [before own]]. simpl in *. unfold set in *.
      assert (Ak : fresh = true -> forall l i, (l <= k /\ i < width P l)%nat -> answered l i (Y l i) = true).
      { intros Fresh m i ?. specialize (A Fresh m i ltac:(lia)). destruct (Nat.eqb_spec m (S k)); [lia|easy]. }
      destruct (IHk ltac:(lia) Ak) as [Own IH]. apply (next_encloses _ (before k)) in Own; [|lia|now apply IH].
      split; [easy|]. intros l Hl. destruct (Nat.eqb_spec l (S k)) as [->|]; [|apply IH; lia].
      assert (F : forall i, (i < width P (S k))%nat ->
        fits P (S k) i (narrow H fresh before k (next_zonotope k (before k) own) (X (S k)) i) (z (S k) i)).
      { intros i Hi. apply narrow_fits; [easy|apply IH|easy|now apply C|]. intros Fresh.
        specialize (A Fresh (S k) i ltac:(lia)). now rewrite Nat.eqb_refl in A. }
      split; [apply pass_describes|]; intros; now apply F.
  Qed.

  Theorem refine_contains H X : contains P X z -> contains P (refine H X) z.
  Proof.
    intros C. unfold refine. replace (match cut_by P with Some _ => _ | None => _ end) with false.
    { apply refine_to_contains; [apply C..|easy]. }
    destruct (cut_by P) as [B|] eqn:E; [|easy]. destruct (point_in_ball P z Point B E) as [Ranged [c About]].
    symmetry. apply (misses_none _ _ _ _ _ _ _ Bits) with (2 := About). intros i I. apply C; auto. split; [lia|easy].
  Qed.

  Theorem root_contains X : root = Ok X -> contains P X z.
  Proof.
    intros H. step H as A. injection H as <-. pose proof (one_pos P WF).
    assert (Prior : forall k i, prior true k i (whole k i) (z k i)).
    { intros k i. unfold prior, whole, phase_fits, slopes_shaped. destruct (match k with O => _ | _ => _ end).
      destruct (smooth P k i); [now intros [] ->|]. simpl. destruct (relu P k i); repeat split; easy || lia. }
    apply refine_to_contains; [|auto|].
    - intros i U. specialize (Prior O i). unfold prior in Prior. rewrite inputs_plain in Prior by easy. split; [easy|].
      intros R. pose proof (point_in_box P z Point i (proj2 U)) as B. unfold whole. rewrite inputs_plain by easy.
      destruct (ranged_inputs P WF i R) as (l & h & E). rewrite E, R in *. destruct B. simpl in *.
      pose proof (qdown_spec l _ Bits). pose proof (qup_ge h _ Bits). nra.
    - intros _ k i [? ?]. rewrite every_true in A. now apply (proj1 (every_true _ _) (A k ltac:(lia))).
  Qed.
End Refine.
