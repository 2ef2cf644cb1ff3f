(** The value leaf: one backward pass for each row, to which the sector inequality may be added. It is the counterpart
    of `ValueLeaf` in value.py. *)

From Lip Require Export Values.Anchors Values.Backward Rules.Ranges Base.Spaced.

Definition unit_hint := option (nat -> nat -> Z).

Section Leaf.
  Variables (P : problem) (X : region).
  Local Open Scope Z_scope.

  Definition layer_sizes : nat -> Z := memo (depth P) (fun k => extent (pass P k (X k))).
  Definition unit_outlines : nat -> nat -> polygon :=
    memo (S (depth P)) (fun k => memo (width P k) (fun i => unit_outline P k i (X k i))).
  Definition input_ends (side : range -> Z) : nat -> Z := memo (width P 0) (fun i => side (X O i)).

  (** A unit with the coefficient y gets the line μ = slope · y + shift. *)
  Definition hinted_line (shapes : nat -> nat -> polygon) (slopes shifts : unit_hint) (k i : nat) (y : Z) : Z :=
    let slope := match slopes with
                 | Some given => given k i
                 | None => if 0 <? y then slope_above (shapes k i) else slope_below (shapes k i)
                 end in
    down (y * slope) (bits P) + match shifts with Some given => given k i | None => 0 end.

  (** With twice the usual number of bits. The [anchor] is a sector, the offsets, and how often it is added. *)
  Definition row_bound : unit_hint -> unit_hint -> option (sector * (nat -> nat -> Z) * Z) -> (nat -> Z) -> Z :=
    let '(sizes, shapes, lo, hi) := (layer_sizes, unit_outlines, input_ends low, input_ends high) in
    let on_domain := support (bits P) (width P 0) (cut_by P) lo hi in
    fun slopes shifts anchor row =>
      let pass peak finish := backward P sizes (hinted_line shapes slopes shifts) peak finish (depth P)
                                (memo (width P (depth P)) (fun i => Z.shiftl (row i) (bits P))) in
      match anchor with
      | None => pass (fun k i => polygon_peak (shapes k i)) on_domain
      | Some (K, offsets, times) =>
          let layers := anchors P K sizes lo hi offsets in
          pass (fun k i => if is_free (sector_region K k i) then free_peak P K times (layers k) k i (shapes k i)
                           else polygon_peak (shapes k i))
               (fun y => on_domain (memo (width P 0) (fun i => y i - pull P K offsets times i))
                         + input_terms P K lo hi offsets times)
      end.

  Definition is_empty : bool := some (S (depth P)) (fun k => some (width P k) (fun i => high (X k i) <? low (X k i))).

  Definition is_piecewise_linear (K : sector) : bool :=
    every (S (depth P)) (fun k => every (width P k) (fun i =>
      let r := sector_region K k i in
      if smooth P k i then false
      else (least r =? one P) && (most r =? one P) || relu P k i && (least r =? 0) &&
        ((most r =? 0) || (most r =? one P)))).

  (** A hint is [places, rows], where n stands for n / 2^places. This reads row r of so many. *)
  Definition read_hint (node : json) (key : string) (rows r : nat) : result unit_hint :=
    match optional_field node key with
    | None => Ok None
    | Some v =>
        do parts <- sequence_of 2 v;
        do places <- integer 0 (bits P) (nth 0 parts Null);
        do given <- sequence_of rows (nth 1 parts Null);
        do numbers <- spaced (size P) (nth r given Null);
        let (start, missing) := (memo (S (depth P)) (first P), bits P - places) in
        Ok (Some (fun k i => Z.shiftl (numbers (start k + i)%nat) missing))
    end.

  Definition read_anchor (node : json) (K : option sector) (rows r : nat) :=
    do offsets <- read_hint node "anchor" rows r;
    match offsets, optional_field node "weights", K with
    | None, None, _ => Ok None
    | Some offsets, Some weights, Some K =>
        require is_piecewise_linear K else "an anchor needs a network without smooth units";
        do weights <- sequence_of rows weights;
        do times <- integer 0 (one P * one P) (nth r weights Null);
        Ok (Some (K, offsets, times))
    | _, _, _ => Rejected "an anchor, its weights and a sector come together"
    end.

  Variable read_sector : problem -> region -> json -> result sector.

  (** Each of the rows stays strictly below the limit. The leaf's own sector takes the place of the [shared] one. *)
  Definition value_leaf (shared : option sector) (limit : Q) (rows : list (nat -> Z)) (node : json) : result unit :=
    do _ <- record node ["rule"]%string ["slopes"; "shifts"; "anchor"; "weights"; "sector"]%string;
    if is_empty then Ok tt else
    do K <- match optional_field node "sector" with Some v => do K <- read_sector P X v; Ok (Some K) | None =>
      Ok shared end;
    let (bound, n) := (row_bound, length rows) in
    do _ <- each (fun r =>
      do slopes <- read_hint node "slopes" n r;
      do shifts <- read_hint node "shifts" n r;
      do anchor <- read_anchor node K n r;
      require negb (Qle_bool limit (fixed_point (bound slopes shifts anchor (nth r rows (fun _ => 0)))
        (bits P + bits P)))
        else "a value leaf does not stay below its limit";
      Ok tt) (seq 0 n);
    Ok tt.

  Local Close Scope Z_scope.

  Variables (z : nat -> vector) (centre : vector).
  Local Notation u := (two (bits P)).
  Hypotheses (WF : well_formed P) (Point : point P z) (Inside : contains P X z).
  Hypotheses (Ranged : forall k i, ranged P k i = true) (From : from_centre P centre (z O)).

  Let Bits := bits_nonneg P WF.
  Let Positive := two_pos _ Bits.
  Let Known := ranged_biases P WF _ _ (Ranged 0 0).

  Definition weighted_outputs (row : nat -> Z) : R := sum (width P (depth P)) (fun i => IZR (row i) * z (depth P) i).

  (** A sector that may be used at z. *)
  Definition usable (K : sector) : Prop :=
    exists lambda, (piecewise_linear P K -> keeps_phases P K z) /\ anchor_ready P K lambda.

  Lemma layer_sizes_bound k : (k < depth P)%nat ->
    sum (width P k) (fun j => Rabs (activate P k j (z k j))) * u <= IZR (layer_sizes k).
  Proof.
    intros K. rewrite (sum_ext _ _ (fun j => Rabs (masked P k (fun j => activate P k j (z k j)) j)))
      by (intros; unfold masked; now rewrite Ranged).
    apply (extent_bounds P z), pass_describes; [easy|]. intros. apply Inside. split; [lia|easy].
  Qed.

  Lemma inputs_within i : (i < width P 0)%nat -> IZR (input_ends low i) <= z O i * u <= IZR (input_ends high i).
  Proof. intros I. apply (Inside O i); [split; [lia|]|]; easy. Qed.

  Lemma row_bounds slopes shifts anchor row :
    (forall K offsets times, anchor = Some (K, offsets, times) ->
       usable K /\ piecewise_linear P K /\ (0 <= times <= one P * one P)%Z) ->
    weighted_outputs row * (u * u) <= IZR (row_bound slopes shifts anchor row).
  Proof.
    intros Usable. pose proof layer_sizes_bound as Sizes.
    replace (weighted_outputs row * _) with (sum (width P (depth P))
      (fun j => IZR (Z.shiftl (row j) (bits P)) * activate P (depth P) j (z (depth P) j)) * u).
    2: { unfold weighted_outputs, activate. one_sum. apply sum_ext. intros.
         rewrite outputs_plain, outputs_straight, shiftl_real by easy. lra. }
    assert (Plain : forall k j y m, is_unit P k j ->
      IZR y * (activate P k j (z k j) * u) - IZR m * (z k j * u) + 0 <= IZR (polygon_peak (unit_outlines k j) y m))
      by (intros; rewrite Rplus_0_r; apply polygon_peak_bounds, unit_outline_holds; auto).
    pose proof (fun c => support_bounds _ _ _ _ _ _ _ inputs_within (cut_by P) c
                           (fun B E => proj2 (point_in_ball P z Point B E))) as Support.
    unfold row_bound, memo. destruct anchor as [[[K offsets] times]|].
    2: { eapply Rle_trans; [|apply (backward_bounds P _ _ _ _ z (fun _ _ => 0)); auto].
         - rewrite (sum_zero (S _)) by (intros; now apply sum_zero). lra.
         - intros y. rewrite (sum_zero _ (fun _ => 0)), Rplus_0_r by easy. apply Support. }
    destruct (Usable _ _ _ eq_refl) as ((lambda & Phases & Sector) & Linear & Times).
    assert (exists c, centred P K lambda (input_ends low) (input_ends high) c (z O)) as [c Centred].
    { destruct (cut_by P) eqn:E; [exists centre; eapply ball_centred; eauto|].
      exists (fun i => IZR (down (input_ends low i + input_ends high i) 1) / u). apply box_centred; auto.
      intros i I. split; [now apply inputs_within|left; field; lra]. }
    set (term := anchored_term P K layer_sizes (input_ends low) (input_ends high) offsets times lambda z c).
    assert (0 <= sum (S (depth P)) (fun k => sum (width P k) (term k))) by (apply anchored_terms_nonneg; auto).
    eapply Rle_trans; [|apply (backward_bounds P _ _ _ _ z term); auto]; [lra|..].
    - intros k j y m U. destruct is_free eqn:Free; [apply free_peak_bounds; auto; now apply Inside|].
      unfold term, anchored_term, sector_term. rewrite Free, Rmult_0_r. now apply Plain.
    - intros y. rewrite plus_IZR. eapply Rle_trans; [|apply Rplus_le_compat; [apply Support|]].
      2: apply (input_terms_bound P K layer_sizes _ _ offsets times lambda z c); auto using inputs_within.
      fold term. one_sum. apply sum_le. intros. rewrite minus_IZR. lra.
  Qed.

  Lemma is_piecewise_linear_true K : is_piecewise_linear K = true -> piecewise_linear P K.
  Proof.
    unfold is_piecewise_linear. rewrite every_true. intros H k i [D I]. specialize (H k ltac:(lia)).
    apply (proj1 (every_true _ _) H) in I. unfold slopes_shaped. destruct (smooth P k i); [easy|]. split; [easy|].
    destruct (relu P k i); lia.
  Qed.

  Lemma not_empty : is_empty = false.
  Proof.
    apply some_false. intros k K. apply some_false. intros i I. apply Z.ltb_ge, le_IZR.
    destruct (Inside k i) as [_ R]; [split; [lia|easy]|]. specialize (R (Ranged k i)). lra.
  Qed.

  Theorem value_leaf_sound shared limit rows node row : value_leaf shared limit rows node = Ok tt ->
    (forall K, shared = Some K -> usable K) ->
    (forall v K, read_sector P X v = Ok K -> sector_region K = X /\ exists lambda, true_sector P K lambda) ->
    In row rows -> weighted_outputs row < Q2R limit.
  Proof.
    intros H Shared Own (r & R & <-)%(In_nth _ _ (fun _ => 0%Z)). step H as _ _. rewrite not_empty in H.
    step H as K Chosen. step H as done All. clear H. apply each_all with (a := r) in All as [[] H];
      [|apply in_seq; lia].
    step H as slopes _. step H as shifts _. step H as anchor Anchor. step H as Below%negb_true_iff.
    destruct (qle_spec limit (fixed_point (row_bound slopes shifts anchor (nth r rows (fun _ => 0%Z)))
      (bits P + bits P)))
      as [|B]; [easy|].
    rewrite fixed_point_real, two_plus in B by lia. eapply Rle_lt_trans; [|apply Rnot_le_lt, B].
    apply Rmult_le_reg_r with (u * u); [nra|]. unfold Rdiv. rewrite Rmult_assoc, Rinv_l, Rmult_1_r by nra.
    apply row_bounds. intros K' offsets times ->. step Anchor as given _.
    destruct given, (optional_field node "weights"), K as [K|]; try discriminate Anchor.
    step Anchor as Linear%is_piecewise_linear_true. step Anchor as ? _. step Anchor as ? Times%integer_ok.
    injection Anchor as <- _ <-. split; [|easy].
    destruct (optional_field node "sector"); [|apply Shared; congruence].
    step Chosen as own [E [lambda Sector]]%Own. injection Chosen as <-. exists lambda. split; [|apply Sector].
    intros _. apply contained_keeps; auto. now rewrite E.
  Qed.
End Leaf.
