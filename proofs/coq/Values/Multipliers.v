(** From the steps of an ellipsoid leaf, up to the outputs, to a sector: `Sector.of` of sector.py.

    A unit's λ is the inverse of its step's multiplier, times the powers of two by which the scale has grown, over the
    inputs' scale. ../../values.md has the argument in prose. *)

From Lip Require Import Claims.Segments.
From Lip Require Export Values.Sectors.
From Lip Require Import Values.Forms Algebra.Layers.

Section Multipliers.
  Variables (P : problem) (X : region).

  (** [layer k] is the last form of layer k, and G the diagonal one of the inputs. *)
  Definition sector_of (b : Z) (maps : nat -> affine) (layer : nat -> shown) (G : nat -> Z) : sector :=
    let (first, last) := (layer O, layer (depth P)) in
    let by_unit (f : nat -> nat -> Z) := memo (S (depth P)) (fun k => memo (width P k) (f k)) in
    {| sector_bits := b; sector_maps := maps; sector_region := X;
       multiplier := by_unit (fun k =>
         let inverse := qdown (Rescaling.scale (twos first - twos (layer k)) (/ shown_scale first)) (bits P + bits P) in
         fun i => inverse / Z.max 1 (if (k =? 0)%nat then G i else leaving (layer k) i))%Z;
       reach := by_unit (fun k =>
         let (M, scale) := (matrix_of (of_units (shown_form (layer k))),
           qup (shown_scale (layer k)) (b + b + (b + b))) in
         fun i => Z.max 0 (up (Z.shiftl (Z.sqrt_up (Z.max 0 (M i i) * scale)) (bits P)) (b + b)));
       squared_slope row :=
         (shown_scale last * inject_Z (zdot row (fun i => zdot row (matrix_of (of_units (shown_form last)) i))))%Q |}.

  Definition read_sector (node : json) : result sector :=
    do _ <- record node ["bits"; "factor_bits"; "start"; "steps"]%string ["sealed"]%string;
    do factor_bits <- integer 0 max_bits (field node "factor_bits");
    do hints <- read_sealed node;
    do b <- integer 16 max_bits (field node "bits");
    do start <- read_numbers (dimension P) 1 (field node "start");
    do steps <- sequence (field node "steps");
    let maps := rounded P b in
    do table <- forms b (b + bits P) factor_bits
      {| order := dimension P; form := Plain (Diagonal start); scale := first_scale (norm_in P) b (dimension P) start;
         ahead := map (layer_link P X maps) (seq 0 (S (depth P))); paid := start; unused := hints |} 0 steps;
    let table := of_list nothing_shown table in
    let layer k := table (S k) in
    match shown_form (layer O) with
    | Plain (Diagonal G) =>
        require negb (Qle_bool (shown_scale (layer O)) 0) else "a sector needs an input that is not fixed";
        require every (width P 0) (fun i => (0 <? G i)%Z && is_live X 0 i) &&
                every (depth P) (fun k =>
                  every (width P (S k)) (fun i => negb (is_free (X (S k) i)) || (0 <? leaving (layer (S k)) i)%Z))
          else "a multiplier must be positive";
        Ok (sector_of b maps layer G)
    | _ => Rejected "the inputs' form must be diagonal"
    end.

  Section Soundness.
    Variables (b factor_bits : Z) (layer : nat -> shown) (G : nat -> Z).
    Local Notation K := (sector_of b (rounded P b) layer G).
    Local Notation link := (layer_link P X (rounded P b)).
    Local Notation places := (b + bits P)%Z.
    Local Notation u := (two (bits P)).
    Local Notation first_scale := (Q2R (shown_scale (layer O))).

    Hypotheses (WF : well_formed P) (Hb : (0 <= b)%Z) (Inputs : shown_form (layer O) = Plain (Diagonal G)).
    Hypotheses (Scale : 0 < first_scale) (Entries : forall i, (i < width P 0)%nat -> (0 < G i)%Z).
    Hypothesis Paid : forall k i, is_unit P (S k) i -> is_free (X (S k) i) = true -> (0 < leaving (layer (S k)) i)%Z.
    Hypothesis Follows : forall k, (k < depth P)%nat ->
      follows b places factor_bits (link (S k)) (layer k) (layer (S k)).
    Hypothesis Directions : forall t, norm (norm_in P) (dimension P) t <= 1 ->
      encloses (width P 0) (Diagonal G) first_scale (input_tangent P t).

    Let Bits := bits_nonneg P WF.
    Let Positive := two_pos _ Bits.
    Let Places : (0 <= places)%Z := Z.add_nonneg_nonneg _ _ Hb Bits.
    Let growth (k : nat) : R := powerRZ 2 (twos (layer k)).
    Let Growth k : 0 < growth k := powerRZ_lt 2 _ Rlt_0_2.

    Definition lambda (k : nat) : vector := fun i =>
      growth O / growth k / first_scale / IZR (if (k =? 0)%nat then G i else leaving (layer k) i).

    Lemma inputs_length xi : squared_length P lambda xi * first_scale = sum (width P 0) (fun i =>
      xi i * xi i / IZR (G i)).
    Proof.
      unfold squared_length, lambda. one_sum. apply sum_ext. intros i ?%Entries%IZR_lt. pose proof (Growth O).
      cbn [Nat.eqb]. field. lra.
    Qed.

    Lemma inputs_enclosed xi t : squared_length P lambda xi <= t ->
      0 <= squared_length P lambda xi /\ encloses (width P 0) (Diagonal G) (t * first_scale) xi.
    Proof.
      intros L. pose proof (inputs_length xi) as E. set (total := sum _ _) in E.
      assert (Terms : forall i, (i < width P 0)%nat -> 0 <= xi i * xi i / IZR (G i))
        by (intros i ?%Entries%IZR_lt; apply Rle_mult_inv_pos; nra).
      assert (0 <= total) by now apply sum_nonneg. split; [nra|].
      split; [nra|intros i j _ _; apply diagonal_symmetric|].
      intros g. cbn [matrix_of]. rewrite quadratic_diagonal.
      assert (Signs : forall i, (i < width P 0)%nat -> 0 <= IZR (G i) * g i * g i) by (intros i ?%Entries%IZR_lt; nra).
      apply Rle_trans with (total * weighed (width P 0) G g); [|apply Rmult_le_compat_r; [now apply sum_nonneg|nra]].
      apply cauchy. intros i I. repeat split; auto. apply Entries, IZR_lt in I. right. field. lra.
    Qed.

    Lemma short_directions t : let size := norm (norm_in P) (dimension P) t in
      squared_length P lambda (input_tangent P t) <= size * size.
    Proof.
      intros size. destruct (unit_multiple _ _ _ size (Rle_refl _)) as (v & [_ _ Enc]%Directions & Multiple).
      set (xi := input_tangent P v) in *.
      replace (squared_length _ _ _) with (size * size * squared_length P lambda xi).
      2: { unfold squared_length. one_sum. apply sum_ext. intros i I. unfold xi, input_tangent.
           rewrite (weight_ext P 0 i t (fun j => size * v j)), wdot_scale; [lra|easy|split; [lia|easy]|easy]. }
      enough (squared_length P lambda xi <= 1) by nra. specialize (Enc (fun i => xi i / IZR (G i))).
      cbn [matrix_of] in Enc.
      rewrite quadratic_diagonal in Enc.
      replace (pairing _ _ _) with (squared_length P lambda xi * first_scale) in Enc
        by (rewrite inputs_length; apply sum_ext; intros; lra).
      replace (weighed _ _ _) with (squared_length P lambda xi * first_scale) in Enc
        by (rewrite inputs_length; apply sum_ext; intros i ?%Entries%IZR_lt; field; lra).
      set (x := squared_length _ _ _) in *.
      assert (x * x <= x) by (apply Rmult_le_reg_r with (first_scale * first_scale); nra). nra.
    Qed.

    Lemma state_enclosed goal s : lies_in P goal X s -> forall k, (k <= depth P)%nat ->
      exists w, starts P X s (S k) w /\
      outlines (width P k) (shown_form (layer k)) (squared_length P lambda (sw s O) * Q2R (shown_scale (layer k))) w.
    Proof.
      intros L. induction k as [|k IH]; intros D;
        [exists (sw s O); split; [easy|rewrite Inputs; apply inputs_enclosed, Rle_refl]|].
      destruct IH as (w & Starts & Old); [lia|].
      destruct (follows_crossing _ _ _ Hb Places _ _ _ _ _ _ (Follows k D) Old
        (layer_crosses P goal X b s WF L Hb _ _ Starts D))
        as (next & Agree & New).
      exists next. split; [|easy]. intros j J Live. rewrite <- Agree by easy. now rewrite Live.
    Qed.

    Lemma inequality w e : piecewise_linear P K -> passed_through P K w e ->
      0 <= sum (S (depth P)) (fun k => sum (width P k) (sector_term K lambda w e k)).
    Proof.
      intros Linear Passed. pose proof (one_pos P WF) as One. set (entering k := match k with O => e O | _ => w k end).
      set (cost k := sum (width P k) (fun i => if is_free (X k i) then 2 * lambda k i * (e k i * (e k i - entering k i))
        else 0)).
      assert (Fixed : forall k i, is_unit P k i -> relu P k i = false -> least (X k i) = one P /\ most (X k i) = one P)
        by (intros k i [_ [|[]]]%Linear; [easy|congruence]).
      assert (No : forall k i, is_unit P k i -> relu P k i = false -> is_free (X k i) = false)
        by (intros k i U []%Fixed; [apply Z.ltb_ge; lia|easy]).
      assert (Free : forall k, (k <= depth P)%nat -> (forall i, relu P k i = false) -> cost k = 0)
        by (intros; apply sum_zero; intros; now rewrite No).
      replace (sum (S _) _) with (squared_length P lambda (e O) + sum (S (depth P)) cost).
      2: { generalize (Free O (Nat.le_0_l _) (inputs_straight P WF)). clear. intros Zero.
           induction (depth P) as [|k IH]; cbn [sum] in *; [rewrite Zero|rewrite <- IH]; unfold squared_length, cost,
             sector_term; cbn; lra. }
      cbn [sum]. rewrite (Free (depth P)), Rplus_0_r by auto using outputs_straight.
      enough (Step : forall k, (k <= depth P)%nat -> forall t, squared_length P lambda (e O) + sum k cost < t ->
        0 < t /\ exists v,
                (forall i, (i < width P k)%nat -> is_live X k i = true -> v i = entering k i) /\
                outlines (width P k) (shown_form (layer k)) (t * first_scale / growth O * growth k) v).
      { apply Rnot_lt_le. intros Negative. destruct (Step _ (le_n _) _ Negative). lra. }
      pose proof (Growth O) as G0. induction k as [|k IH]; intros D t Larger; cbn [sum] in Larger.
      { destruct (inputs_enclosed (e O) t); [lra|]. split; [lra|]. exists (e O). split; [easy|]. rewrite Inputs.
        now replace (_ * growth O) with (t * first_scale) by (field; lra). }
      set (before := (squared_length P lambda (e O) + sum k cost + (t - cost k)) / 2).
      destruct (IH ltac:(lia) before) as (Sign & v & Agree & Old); [unfold before; lra|]. clear IH.
      assert (Unit : forall j, (j < width P k)%nat -> is_unit P k j) by (split; [lia|easy]).
      assert (Sector : in_sector (link (S k)) (one P) (leaving (layer k)) v (e k) /\
                forall j, (j < width P k)%nat -> is_free (X k j) = true -> k <> O /\ v j = entering k j /\
                  (0 < leaving (layer k) j)%Z).
      { assert (Open : forall j, (j < width P k)%nat -> is_free (X k j) = true -> k <> O /\ v j = entering k j /\
          (0 < leaving (layer k) j)%Z).
        { intros j J F. destruct k; [now rewrite No in F by auto using inputs_straight|]. split; [easy|split; [|auto]].
          apply Agree; [easy|]. unfold is_live, is_zero, is_free in *. lia. }
        split; [split; [easy|]|easy]. intros j J. change (undecided _ j) with (is_free (X k j)).
        cbn [layer_link lower_slope upper_slope slope_before].
        specialize (Open j J). specialize (Agree j J). destruct (Linear k j (Unit j J)) as [_ Shape].
        cbn [sector_region sector_of] in Shape.
        unfold slopes_shaped in Shape. destruct (is_free (X k j)) eqn:F;
          [specialize (Open eq_refl); unfold is_free in F; lia|].
        split; [unfold is_free in F; lia|]. unfold is_live, is_zero in Agree. destruct k.
        - destruct (Fixed _ _ (Unit j J) (inputs_straight P WF j)) as [E _]. rewrite Agree, E by lia. easy.
        - rewrite (proj2 (Passed k j (Unit j J)) F). cbn [sector_region sector_of]. unfold is_on.
          destruct Shape as [[E _]|(_ & E & _)].
          + now rewrite Agree, E, (proj2 (Z.ltb_lt _ _) One) by lia.
          + rewrite E. simpl. lra. }
      destruct Sector as [Sector Open]. pose proof (Growth k) as Gk. set (factor := first_scale / growth O).
      assert (F : 0 < factor) by (apply Rdiv_lt_0_compat; easy).
      destruct (follows_passing b places factor_bits Places _ _ _ (one P) v (e k) (before * factor) (t * factor)
        (Follows k D))
        as (? & next & Image & New); [|exact Sector|..].
      - intros i I. unfold map_row. destruct live; [now apply (rounded_ascends P b (S k))|easy].
      - nra.
      - unfold factor, Rdiv in *. now rewrite <- Rmult_assoc.
      - fold (growth k). replace (sum _ _ / _) with (- cost k * factor); [unfold before; nra|]. unfold cost, Rdiv at 1.
        one_sum.
        apply sum_ext. intros j J. unfold unit_cost. change (undecided _ j) with (is_free (X k j)).
        destruct (is_free (X k j)) eqn:E; [|lra]. destruct (Open j J E) as (Hidden%Nat.eqb_neq & -> & ?%IZR_lt).
        unfold lambda, factor. rewrite Hidden. field. lra.
      - split; [nra|]. exists next. split; [|unfold factor, Rdiv in *; now rewrite <- Rmult_assoc in New].
        intros i I Live. specialize (Image i I Live). destruct (Passed k i (conj D I)) as [E _]. cbn in E.
        rewrite rdot_scale, two_plus, one_real in Image by easy. cbn in Image. rewrite <- E in Image.
        pose proof (two_pos _ Hb).
        apply Rmult_eq_reg_l with (two b * u); [cbn; lra|nra].
    Qed.

    Lemma multipliers_near k i : is_unit P k i -> k = O \/ is_free (X k i) = true ->
      0 <= lambda k i /\ IZR (multiplier K k i) <= lambda k i * (u * u) <= IZR (multiplier K k i) + 1.
    Proof.
      intros U Used. unfold lambda. cbn [multiplier sector_of]. unfold memo. set (m := if (k =? 0)%nat then _ else _).
      assert (M : (0 < m)%Z) by (destruct k; [apply Entries, U|now destruct Used; [|apply Paid]]).
      rewrite Z.max_r by lia.
      set (q := Rescaling.scale _ _). pose proof (Growth O). pose proof (Growth k).
      replace (_ / _ / first_scale) with (Q2R q).
      2: { unfold q. rewrite scale_real, Q2R_inv, power_minus by (intros ?%Qeq_eqR; rewrite Q2R_zero in *; lra).
           unfold Rescaling.power. rewrite powerRZ_neg'. fold (growth O) (growth k). lra. }
      assert (0 <= Q2R q).
      { unfold q. rewrite scale_real, Q2R_inv by (intros ?%Qeq_eqR; rewrite Q2R_zero in *; lra).
        apply Rlt_le, Rmult_lt_0_compat; auto using Rinv_0_lt_compat, power_pos. }
      pose proof (qdown_floor q (bits P + bits P) ltac:(lia)) as Floor. rewrite two_plus in Floor by easy.
      set (n := qdown _ _) in *.
      assert (m * (n / m) <= n /\ n + 1 <= m * (n / m + 1))%Z as [A%IZR_le B%IZR_le] by (Z.div_mod_to_equations; lia).
      apply IZR_lt in M. rewrite !mult_IZR, ?plus_IZR in *. split; [now apply Rle_mult_inv_pos|].
      split; apply Rmult_le_reg_r with (1 := M); field_simplify; lra.
    Qed.

    Theorem sector_true : true_sector P K lambda.
    Proof.
      split; [split; [easy|apply multipliers_near|apply inequality|apply short_directions]|intros; apply Z.le_max_l|..].
      - intros goal s k i L U Live. destruct (state_enclosed goal s L k (proj1 U)) as (w & Starts & Enc%outlines_units).
        pose proof (encloses_entry _ _ _ _ i Enc (proj2 U)) as Entry. pose proof (scale_nonneg _ _ _ _ Enc) as Sign.
        rewrite (Starts i (proj2 U)) in Entry by (now apply negb_true_iff). cbn [reach sector_of]. unfold memo.
        destruct (inputs_enclosed (sw s O) _ (Rle_refl _)) as [Length _]. set (size := squared_length _ _ _) in *.
        set (M := matrix_of _ i i) in *. pose proof (qup_ge (shown_scale (layer k)) (b + b + (b + b)) ltac:(lia)) as Up.
        set (scale := qup _ _) in *. destruct (Lengths.root_above (Z.max 0 M * scale)) as [R0 R1].
        set (root := Z.sqrt_up _) in *.
        pose proof (up_ge (Z.shiftl root (bits P)) (b + b) ltac:(lia)) as Far. rewrite shiftl_real in Far by easy.
        rewrite two_plus in Up by lia. pose proof (two_pos (b + b) ltac:(lia)) as V. set (v := two (b + b)) in *.
        rewrite mult_IZR in R1. rewrite max_IZR in *. set (far := Rmax 0 (IZR (up _ _))).
        assert (Reach : 0 <= IZR root * u <= far * v) by (unfold far; clear - R0 Positive Far V; cases; nra).
        pose proof (Rmax_l 0 (IZR M)) as M0. pose proof (Rmax_r 0 (IZR M)). set (m := Rmax 0 (IZR M)) in *.
        assert (Square : sw s k i * sw s k i * (v * v) <= size * (IZR root * IZR root)).
        { apply Rle_trans with (size * Q2R (shown_scale (layer k)) * m * (v * v)); [apply Rmult_le_compat_r; nra|].
          apply (Rmult_le_compat_l m) in Up; [|easy].
          assert (Q2R (shown_scale (layer k)) * m * (v * v) <= IZR root * IZR root) as B by lra.
          apply (Rmult_le_compat_l size) in B; lra. }
        assert (B : (IZR root * u) * (IZR root * u) <= (far * v) * (far * v)) by (apply Rmult_le_compat; easy).
        apply (Rmult_le_compat_l size) in B; [|easy]. apply (Rmult_le_compat_r (u * u)) in Square; [|nra].
        apply Rmult_le_reg_r with (v * v); [nra|lra].
      - intros goal s y L Row. destruct (state_enclosed goal s L _ (le_n _)) as (w & Starts & [_ _ Enc]%outlines_units).
        specialize (Enc (reals (entry y))). cbn [squared_slope sector_of].
        rewrite Q2R_mult, Q2R_inject, zdot_real, quadratic_act in *.
        rewrite !(rdot_dense _ _ _ _ Row), (sum_ext _ _ (fun i => reals (entry y) i * w i)).
        + eapply Rle_trans; [apply Enc|]. right. rewrite (Rmult_comm _ (squared_length _ _ _)), <- Rmult_assoc. f_equal.
          apply sum_ext. intros i _. f_equal. rewrite zdot_real, (rdot_dense _ _ _ _ Row). apply sum_ext. intros.
          apply Rmult_comm.
        + intros i I. rewrite (Starts i I); [easy|]. assert (U : is_unit P (depth P) i) by easy.
          pose proof (one_pos P WF). destruct (slope_shape _ _ _ _ L _ _ U (outputs_plain P i WF)) as [[]|[Relu _]].
          * unfold is_live, is_zero. cbn [sector_region sector_of] in *. lia.
          * now rewrite outputs_straight in Relu.
    Qed.
  End Soundness.

  Theorem read_sector_sound node K : well_formed P -> read_sector node = Ok K ->
    sector_region K = X /\ exists lambda, true_sector P K lambda.
  Proof.
    intros WF H. pose proof (bits_large P WF). step H as _ _. step H as factor_bits _. step H as hints _.
    step H as b [B _]%integer_ok. step H as start Start. step H as steps _. step H as table Table.
    apply forms_follow in Table as [(factor & _ & Scale & _ & Wider) Follows]; [|lia..].
    cbn [order form scale ahead] in *.
    assert (Link : forall k, (k <= depth P)%nat -> follows b (b + bits P) factor_bits (layer_link P X (rounded P b) k)
                                                    (nth k table nothing_shown) (nth (S k) table nothing_shown)).
    { intros k D. apply Follows, map_nth_error. rewrite (nth_error_nth' _ O), seq_nth by (rewrite ?seq_length; lia).
      easy. }
    unfold of_list in H. destruct (shown_form (nth 1 table _)) as [[G|]|] eqn:Inputs; try easy. step H as Sign.
    step H as [Entries Paid]%andb_true_iff. injection H as <-. split; [easy|]. rewrite every_true in Entries, Paid.
    eexists. apply (sector_true b factor_bits); auto; try lia.
    - rewrite <- Q2R_zero. destruct (qle_spec (shown_scale (nth 1 table nothing_shown)) 0); [easy|lra].
    - intros i ?%Entries. lia.
    - intros k i [D%Paid I] Free. apply (proj1 (every_true _ _) D) in I. rewrite Free in I. now apply Z.ltb_lt.
    - intros t Ball. pose proof (first_encloses _ b _ start t ltac:(lia) (read_numbers_ok _ _ _ _ Start) Ball)
        as Old%Wider.
      rewrite <- Scale, <- (Rmult_1_l (Q2R _)) in Old.
      assert (Live : forall i, (i < width P 0)%nat -> is_live X 0 i = true) by now intros i []%Entries%andb_true_iff.
      destruct (follows_crossing b (b + bits P) factor_bits ltac:(lia) ltac:(lia) _ _ _ _ _ (input_tangent P t)
        (Link O (Nat.le_0_l _)) Old)
        as (w & Agree & New).
      2: { rewrite Inputs, Rmult_1_l in New. revert New. apply encloses_ext. intros i I. symmetry.
           now apply Agree, Live. }
      unfold crosses, fits, map_row. cbn [layer_link rows columns weights exact live]. unfold memo.
      assert (Unit : forall i, (i < width P 0)%nat -> is_unit P 0 i) by (split; [lia|easy]).
      split; [intros i I; rewrite Live by easy; apply rounded_ascends; auto; lia|]. exists (fun _ => two (bits P)).
      split; [intros j _; cbn; rewrite one_real by easy; lra|]. intros i I.
      rewrite Live, two_plus, Rmult_assoc by (easy || lia).
      unfold input_tangent. rewrite <- wdot_scale. eapply Rle_trans; [apply rounded_weight; auto; lia|].
      apply Rmult_le_compat_r; [apply magnitudes_nonneg|apply b2z_range].
  Qed.
End Multipliers.
