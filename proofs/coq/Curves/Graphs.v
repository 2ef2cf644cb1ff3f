(** The graph of a curve over an interval: the counterpart of [Graph] in graphs.py.

    The interval is cut into equal pieces. The function and its slope are enclosed at the cuts, and between the cuts
    they stay near their chords. *)

From Lip Require Export Curves.Table Curves.Marks Curves.Polylines.

Record table := { cells : Z -> Z -> line * line; spread_values : spreader; spread_slopes : spreader }.

Record true_table (c : curve) (bits : Z) (T : table) : Prop := {
  cells_true : true_cells c bits (cells T);
  values_spread : true_spreader c bits 0 (spread_values T);
  slopes_spread : true_spreader c bits 1 (spread_slopes T) }.

(** Anything is true of an empty interval, so the point 1, at which all curves are defined, stands for it. *)
Definition or_one (bits l u : Z) : Z * Z := if (u <? l)%Z then (Z.shiftl 1 bits, Z.shiftl 1 bits) else (l, u).

Lemma or_one_filled bits l u z : IZR l <= z <= IZR u -> or_one bits l u = (l, u) /\ (l <= u)%Z.
Proof. intros Z. assert (L : (l <= u)%Z) by (apply le_IZR; lra). unfold or_one. now rewrite (proj2 (Z.ltb_ge _ _) L).
  Qed.

(** A centre, and its error. *)
Definition around (e : Z * Z) : bounds := (fst e - snd e, fst e + snd e)%Z.

Lemma in_around e v : in_bounds (around e) v <-> Rabs (v - IZR (fst e)) <= IZR (snd e).
Proof. unfold in_bounds. simpl. rewrite abs_le, minus_IZR, plus_IZR. lra. Qed.

Record samples := {
  pieces_to : nat; points : nat -> Z; widest : Z; levels : nat -> Z;
  found : nat -> (Z * Z) * (Z * Z);  (* the value and the slope at each cut *)
  slopes_on : nat -> bounds }.

Section Graph.
  Variables (c : curve) (bits : Z) (T : table).

  (** Any level is sound. This makes the errors small beside the sag, or else as small as the rounding. *)
  Definition level_for (wanted : Z) : Z -> Z :=
    (let below length := let top := length - 7 in
                         Z.max 1 (Z.min top (Z.max wanted (top - Z.max 0 (down bits 1 - 7)))) in
     if singular c then fun z => below (Z.log2_up (Z.abs z)) else let level := below bits in fun _ => level)%Z.

  Definition lines_at (level z : Z) : line * line := cells T level (down z level).

  Definition estimates (level z : Z) : (Z * Z) * (Z * Z) :=
    let lines := lines_at level z in let t := (z - middle_of level (down z level))%Z in
    ((on_line bits (fst lines) t, line_error (fst lines)), (on_line bits (snd lines) t, line_error (snd lines))).

  Definition sampled (n : nat) (l u : Z) : option samples :=
    let (l, u) := or_one bits l u in
    if negb (allowed c l u) then None else
    let z := memo (S (S n)) (even_cuts n l u) in let step := div_up (u - l) (Z.of_nat (S n)) in
    let level := level_for (Z.log2_up step - 3) in let levels := memo (S (S n)) (fun k => level (z k)) in
    let found := memo (S (S n)) (fun k => estimates (levels k) (z k)) in
    if every (S (S n)) (fun k => 0 <=? snd (fst (found k)))%Z then
      Some {| pieces_to := n; points := z; widest := step; levels := levels; found := found;
              slopes_on := memo (S n) (fun k =>
                spread_slopes T (z k) (z (S k)) (joined (around (snd (found k))) (around (snd (found (S k)))))) |}
    else None.

  Section Sampled.
    Variable F : samples.

    Definition all_values : bounds :=
      let n := S (pieces_to F) in
      let r := spread_values T (points F O) (points F n) (joined (around (fst (found F O))) (around (fst (found F n))))
        in
      (if never_negative c then Z.max 0 (fst r) else fst r, snd r).

    Definition all_slopes_on : bounds := overall (pieces_to F) (slopes_on F).

    (** Of the value (order 0) or the slope (order 1), if it strays so far from the chord of each piece. *)
    Definition through (order : nat) (strays : nat -> Z) : polyline :=
      {| last_piece := pieces_to F; cut := points F; height := fun k => fst (pick order (found F k));
         leeway := highest (pieces_to F) strays + highest (S (pieces_to F)) (fun k => snd (pick order (found F k)));
         extent := match order with O => all_values | _ => all_slopes_on end |}.

    Definition by_slopes (order k : nat) : Z :=
      match order with O => sag bits (slopes_on F k) (widest F) | _ =>
        (snd (slopes_on F k) - fst (slopes_on F k))%Z end.

    (** The cells of a piece's ends cover it, if they are as wide. A smaller piece bends less, by the share squared. *)
    Definition covering : nat -> Z := let wide := Z.log2_up (widest F) in fun k => Z.max (levels F k) wide.

    Definition bends_at : nat -> option (Z * Z) :=
      let level_at := covering in let scaled := (64 * widest F)%Z in let places := 12%Z in fun k =>
      let level := level_at k in let lines := lines_at level (points F k) in
      let share := (down scaled level + 1)%Z in let bend l := up (line_error l * (share * share)) places in
      if (0 <=? line_error (fst lines))%Z then Some (bend (fst lines), bend (snd lines)) else None.

    Definition by_bends (bends : nat -> option (Z * Z)) (order k : nat) : Z :=
      match bends k, bends (S k) with
      | Some a, Some b =>
          if forallb (fun n => (Z.shiftl n bits <? points F k) || (points F (S k) <? Z.shiftl n bits))%Z (kinks c)
          then Z.min (by_slopes order k) (Z.max (pick order a) (pick order b)) else by_slopes order k
      | _, _ => by_slopes order k
      end.

    Definition enclosure : polyline * bounds := (through 0 (by_slopes 0), all_slopes_on).

    Definition polylines : polyline * polyline :=
      let bends := memo (S (S (pieces_to F))) bends_at in (through 0 (by_bends bends 0), through 1 (by_bends bends 1)).
  End Sampled.

  Hypotheses (Supported : supported c = true) (Bits : (0 <= bits)%Z) (Table : true_table c bits T).

  Lemma cell_ends level z : (1 <= level)%Z -> let i := down z level in
    (middle_of level i - half_of level = i * 2 ^ level /\ middle_of level i + half_of level = (i + 1) * 2 ^ level /\
     i * 2 ^ level <= z < (i + 1) * 2 ^ level /\ 2 * half_of level = 2 ^ level)%Z.
  Proof.
    intros L. unfold middle_of, half_of, down. rewrite !Z.shiftl_mul_pow2, Z.shiftr_div_pow2 by lia.
    generalize (Z.div_mod z (2 ^ level)) (Z.mod_pos_bound z (2 ^ level)). cbv zeta. generalize (z / 2 ^ level)%Z.
    rewrite <- (Z.succ_pred level), Z.pow_succ_r by lia. replace (Z.succ _ - 1)%Z with (Z.pred level) by lia. lia.
  Qed.

  Lemma estimates_true level z order : (1 <= level)%Z -> (order < 2)%nat -> (0 <= snd (fst (estimates level z)))%Z ->
    exists v, reaches c bits order (IZR z) v /\ in_bounds (around (pick order (estimates level z))) v.
  Proof.
    intros L K Known. destruct (cells_true _ _ _ Table level (down z level) order L K Known) as [H _].
    destruct (H (z - middle_of level (down z level))%Z) as (v & R & N); [generalize (cell_ends level z L); simpl; lia|].
    rewrite Zplus_minus in R. exists v. rewrite in_around. now destruct order.
  Qed.

  Record true_samples (F : samples) (l u : Z) : Prop := {
    samples_defined : defined_on c bits l u;
    samples_ends : points F O = l /\ points F (S (pieces_to F)) = u;
    samples_piece : forall k, (k <= pieces_to F)%nat ->
      (l <= points F k /\ points F (S k) <= u /\ 0 <= points F (S k) - points F k <= widest F)%Z;
    samples_levels : forall k, (1 <= levels F k)%Z;
    samples_found : forall order k, (order < 2)%nat -> (k <= S (pieces_to F))%nat ->
      exists v, reaches c bits order (IZR (points F k)) v /\ in_bounds (around (pick order (found F k))) v;
    samples_slopes : forall k z s, (k <= pieces_to F)%nat -> IZR (points F k) <= z <= IZR (points F (S k)) ->
      reaches c bits 1 z s -> in_bounds (slopes_on F k) s }.

  Lemma defined_part l u a b : defined_on c bits l u -> (l <= a)%Z -> (b <= u)%Z -> defined_on c bits a b.
  Proof. intros D ?%IZR_le ?%IZR_le z Z. apply D. lra. Qed.

  Lemma sampled_true n l u F z : sampled n l u = Some F -> IZR l <= z <= IZR u -> true_samples F l u.
  Proof.
    intros H [E L]%(or_one_filled bits). unfold sampled, memo in H. rewrite E in H.
    destruct (allowed c l u) eqn:D; [apply (allowed_on c bits Supported Bits) in D|easy].
    cbv beta iota zeta delta [negb] in H.
    destruct (every _ _) eqn:Known; [|easy]. rewrite every_true in Known. injection H as H.
    assert (Levels : forall k, (1 <= levels F k)%Z) by (subst F; intros; cbn [levels]; unfold level_for;
      destruct (singular c); apply Z.le_max_l).
    assert (Found : forall order k, (order < 2)%nat -> (k <= S n)%nat ->
      exists v, reaches c bits order (IZR (points F k)) v /\ in_bounds (around (pick order (found F k))) v).
    { subst F. intros. apply estimates_true; [apply Levels|easy|]. apply Z.leb_le, Known. lia. }
    subst F. split; [easy|apply even_cuts_ends|intros k; now apply even_cuts_piece|easy..|].
    intros k y s K. destruct (Found 1%nat k) as (a & ? & ?), (Found 1%nat (S k)) as (b & ? & ?); simpl in K; try lia.
    apply (slopes_spread _ _ _ Table) with (vl := a) (vu := b); auto using in_joined.
    apply (defined_part l u); [easy|now apply even_cuts_piece..].
  Qed.

  Section True.
    Variables (F : samples) (l u : Z).
    Hypothesis H : true_samples F l u.

    Lemma in_piece k t z : on_piece (pieces_to F) (points F) k t z -> IZR (points F k) <= z <= IZR (points F (S k)).
    Proof. intros ((_ & _ & [W%IZR_le _])%(samples_piece _ _ _ H) & T' & ->). rewrite minus_IZR in W. unfold mix. nra.
      Qed.

    Lemma all_values_true z v : IZR l <= z <= IZR u -> reaches c bits 0 z v -> in_bounds (all_values F) v.
    Proof.
      intros Z R. unfold all_values. set (r := spread_values _ _ _ _). assert (B : in_bounds r v).
      { destruct (samples_found _ _ _ H O O) as (a & ? & ?), (samples_found _ _ _ H O (S (pieces_to F))) as (b & ? & ?);
          try lia.
        apply (values_spread _ _ _ Table) with (vl := a) (vu := b) (z := z); auto using in_joined;
          destruct (samples_ends _ _ _ H) as [-> ->]; [apply H|easy]. }
      destruct (never_negative c) eqn:N; [|easy]. apply (samples_defined _ _ _ H) in Z. split; [|apply B].
      cbn [fst]. rewrite max_IZR. apply Rmax_lub; [|apply B]. apply reaches_value in R as ->; auto.
      apply Rmult_le_pos; [now apply never_negative_true|left; now apply two_pos].
    Qed.

    Lemma found_piece z : IZR l <= z <= IZR u -> exists k t, on_piece (pieces_to F) (points F) k t z.
    Proof. intros Z. apply some_piece. now destruct (samples_ends _ _ _ H) as [-> ->]. Qed.

    Lemma all_slopes_on_true z s : IZR l <= z <= IZR u -> reaches c bits 1 z s -> in_bounds (all_slopes_on F) s.
    Proof.
      intros (k & t & P)%found_piece R.
      apply (in_overall _ _ k), (samples_slopes _ _ _ H k z); eauto using in_piece; apply P.
    Qed.

    Definition strays_by (order k : nat) (distance : Z) : Prop :=
      forall t z a b v, on_piece (pieces_to F) (points F) k t z -> reaches c bits order (IZR (points F k)) a ->
        reaches c bits order (IZR (points F (S k))) b -> reaches c bits order z v -> Rabs (v - mix t a b) <=
          IZR distance.

    Lemma through_true order strays z v : (order < 2)%nat -> (forall k, strays_by order k (strays k)) ->
      IZR l <= z <= IZR u -> reaches c bits order z v -> near_polyline (through F order strays) z v.
    Proof.
      intros K Strays Z R.
      split; [|destruct order as [|[|]]; [eapply all_values_true|eapply all_slopes_on_true|lia]; eauto].
      destruct (found_piece z Z) as (k & t & P). exists k, t. split; [easy|]. pose proof P as (N & T' & _).
      destruct (samples_found _ _ _ H order k K ltac:(lia)) as (a & Ra & A%in_around).
      destruct (samples_found _ _ _ H order (S k) K ltac:(lia)) as (b & Rb & B%in_around).
      specialize (Strays k t z a b v P Ra Rb R). cbn [through leeway height].
      set (errors j := snd (pick order (found F j))).
      apply (fun A => Rle_trans _ _ _ A (highest_ge (S (pieces_to F)) errors k ltac:(lia))) in A.
      apply (fun B => Rle_trans _ _ _ B (highest_ge (S (pieces_to F)) errors (S k) ltac:(lia))) in B.
      pose proof (mix_near t _ _ _ _ _ T' A B). pose proof (highest_ge _ strays k N). rewrite plus_IZR, abs_le in *.
      lra.
    Qed.

    Lemma by_slopes_true order k : (order < 2)%nat -> strays_by order k (by_slopes F order k).
    Proof.
      intros K t z a b v P Ra Rb R. pose proof (in_piece _ _ _ P) as Z. destruct P as (N & T' & E).
      destruct (samples_piece _ _ _ H k N) as (? & ? & W).
      pose proof (fun z s => samples_slopes _ _ _ H k z s N) as Slopes.
      destruct order as [|[|]]; [| |lia].
      - subst z. apply (within_sag c bits Supported Bits _ _ _ _ _ _ _ _ W); auto. apply (defined_part l u); auto.
        apply H.
      - apply Slopes in Ra, Rb, R; try lra. cbn [by_slopes]. rewrite minus_IZR. unfold in_bounds, mix in *.
        apply abs_le. nra.
    Qed.

    Lemma bends_at_true order j bends width z : (order < 2)%nat -> bends_at F j = Some bends ->
      (0 <= width <= widest F)%Z ->
      let e := covering F j in IZR (down (points F j) e * 2 ^ e) <= z <= IZR ((down (points F j) e + 1) * 2 ^ e) ->
      exists w, attains c (S (S order)) (z / two bits) w /\ Rabs w * (IZR width * IZR width) <=
        8 * IZR (pick order bends) * two bits.
    Proof.
      intros K B W e. assert (E : (1 <= e)%Z) by (pose proof (samples_levels _ _ _ H j); unfold e, covering; lia).
      unfold bends_at in B. fold e in B.
      destruct (Z.leb_spec 0 (line_error (fst (lines_at e (points F j))))) as [Known|]; [|easy].
      destruct (cell_ends e (points F j) E) as (<- & <- & _ & Half). intros Z.
      destruct (proj2 (cells_true _ _ _ Table e _ order E K Known) z Z) as (w & A & Bend). exists w. split; [easy|].
      fold (lines_at e (points F j)) in Bend. set (share := (_ + 1)%Z) in B.
      set (error := line_error (pick _ _)) in Bend.
      replace (pick order bends) with (up (error * (share * share)) 12) by (injection B as <-; now destruct order).
      pose proof (up_ge (error * (share * share)) 12 ltac:(easy)) as Up. change (two 12) with 4096 in Up.
      assert (0 <= 32 * width <= half_of e * share)%Z as [W0%IZR_le W1%IZR_le]
        by (destruct (cell_ends e (64 * widest F) E) as (_ & _ & ? & _); unfold share; lia).
      rewrite !mult_IZR in *. clearbody share error. pose proof (two_pos bits Bits). pose proof (Rabs_pos w).
      apply (Rmult_le_compat_r (IZR share * IZR share)) in Bend; [|nra].
      apply (Rmult_le_compat_r (two bits)) in Up; [|lra].
      pose proof (Rmult_le_compat_l (Rabs w) _ _ ltac:(easy) (Rmult_le_compat _ _ _ _ W0 W0 W1 W1)). lra.
    Qed.

    (** A gap between two dyadic cells is as wide as the smaller. *)
    Lemma cells_touch a b e f : (1 <= e)%Z -> (1 <= f)%Z -> (b - a <= 2 ^ e)%Z -> (b - a <= 2 ^ f)%Z ->
      (down b f * 2 ^ f <= (down a e + 1) * 2 ^ e)%Z.
    Proof.
      intros E F'. destruct (cell_ends e a E) as (_ & _ & A & _), (cell_ends f b F') as (_ & _ & B & _).
      revert A B. generalize (down a e) (down b f). intros i j. destruct (Z.le_ge_cases e f).
      - replace f with (e + (f - e))%Z by lia. rewrite Z.pow_add_r by lia. assert (0 < 2 ^ e)%Z by lia.
        generalize (2 ^ (f - e))%Z. intros m ? ? ? _. assert (j * m < i + 2)%Z by nia. nia.
      - replace e with (f + (e - f))%Z by lia. rewrite Z.pow_add_r by lia. assert (0 < 2 ^ f)%Z by lia.
        generalize (2 ^ (e - f))%Z. intros m ? ? _ ?. assert (j < (i + 1) * m + 1)%Z by nia. nia.
    Qed.

    Lemma by_bends_true order k : (order < 2)%nat -> strays_by order k (by_bends F (bends_at F) order k).
    Proof.
      intros K. pose proof (by_slopes_true order k K) as Slopes. unfold by_bends.
      destruct (bends_at F k) as [left|] eqn:Left, (bends_at F (S k)) as [right|] eqn:Right; try easy.
      destruct (forallb _ _) eqn:Kinks; [|easy].
      apply Z.min_case; [easy|]. intros t z a b v (N & T' & ->). destruct (samples_piece _ _ _ H k N) as (? & ? & W).
      apply within_bend; [easy..|lia|apply (defined_part l u); auto; apply H|easy| |].
      { rewrite forallb_forall in Kinks. intros n ?%Kinks. lia. }
      assert (Cover : forall j, (1 <= covering F j /\ widest F <= 2 ^ covering F j)%Z).
      { intros j. pose proof (samples_levels _ _ _ H j). unfold covering. split; [lia|].
        destruct (Z_lt_le_dec 0 (widest F)); [apply Z.log2_up_le_pow2|]; lia. }
      destruct (Cover k) as [E ?], (Cover (S k)) as [E' ?].
      pose proof (IZR_le _ _ (cells_touch (points F k) (points F (S k)) _ _ E E' ltac:(lia) ltac:(lia))).
      destruct (cell_ends _ (points F k) E) as (_ & _ & [?%IZR_le _] & _).
      destruct (cell_ends _ (points F (S k)) E') as (_ & _ & [_ ?%IZR_lt] & _). intros y Y.
      pose proof (two_pos bits Bits).
      rewrite max_IZR.
      generalize (Rmax_l (IZR (pick order left)) (IZR (pick order right)))
        (Rmax_r (IZR (pick order left)) (IZR (pick order right))).
      destruct (Rle_dec y (IZR ((down (points F k) (covering F k) + 1) * 2 ^ covering F k)));
        [destruct (bends_at_true order k _ _ y K Left W) as (w & ? & B)|destruct (bends_at_true order (S k) _ _ y K
          Right W) as (w & ? & B)];
        try lra; exists w; (split; [easy|]); apply (Rle_trans _ _ _ B), Rmult_le_compat_r; lra.
    Qed.
  End True.

  (** What the two kinds of answer promise at a point x of the interval. *)
  Definition true_enclosure (E : polyline * bounds) (x : R) : Prop :=
    defined_at c x /\ near_polyline (fst E) (x * two bits) (curve_value c x * two bits) /\
    forall s, is_slope c x s -> in_bounds (snd E) (s * two bits).

  Definition true_polylines (L : polyline * polyline) (x : R) : Prop :=
    near_polyline (fst L) (x * two bits) (curve_value c x * two bits) /\
    forall s, is_slope c x s -> near_polyline (snd L) (x * two bits) (s * two bits).

  Theorem graph_true n l u F x : sampled n l u = Some F -> IZR l <= x * two bits <= IZR u ->
    true_enclosure (enclosure F) x /\ true_polylines (polylines F) x.
  Proof.
    intros H X. apply sampled_true with (z := x * two bits) in H; [|easy].
    pose proof (samples_defined _ _ _ H _ X) as D.
    rewrite scale_forth in D by easy.
    split; [split; [easy|]|]; split; intros; try apply (through_true F l u H);
      eauto using value_reached, slope_reached, by_slopes_true, by_bends_true.
    eapply all_slopes_on_true; eauto using slope_reached.
  Qed.
End Graph.
