(** Taylor's lines on dyadic cells: the counterpart of cells.py.

    The kernel's numbers come from FLINT. Here they are hints, each tested against an enclosure of the curve's jet.
    Cell [index] of a level e >= 1 is [index 2^e, (index + 1) 2^e], in last places. *)

From Lip Require Export Curves.Pieces.

(** At middle + t, the function is within [line_error] of line_start + floor (line_rise t). If that is negative,
    nothing is known. *)
Record line := Line { line_start : Z; line_rise : Z; line_error : Z }.

Definition no_lines : line * line := (Line 0 0 (-1), Line 0 0 (-1)).
Definition pick {A} (k : nat) (both : A * A) : A := match k with O => fst both | _ => snd both end.

Definition magnitude (A : span) : Z := match A with Between a b => Z.max (- a) b | Anything => 0%Z end.
Definition at_most (A : span) (limit : Z) : bool := if A then (magnitude A <=? limit)%Z else false.

Lemma at_most_true p A limit x : (0 <= p)%Z -> at_most A limit = true -> spans p A x -> Rabs x * two p <= IZR limit.
Proof.
  intros P%two_pos. destruct A; [|easy]. simpl. intros [L%IZR_le H%IZR_le]%Z.leb_le%Z.max_lub_iff. rewrite opp_IZR in L.
  cases; lra.
Qed.

(** Whether the second and third derivatives keep to their limits, on [a, b] or on the halves of it. *)
Fixpoint bends_within (fuel : nat) (p : Z) (e : formula) (limits : Z * Z) (a b : Z) : bool :=
  let J := jet_on p e (Between a b) in
  at_most (d2 J) (fst limits) && at_most (d3 J) (snd limits) ||
  match fuel with
  | O => false
  | S fuel => let m := down (a + b) 1 in bends_within fuel p e limits a m && bends_within fuel p e limits m b
  end.

Lemma bends_within_true p e limits k x fuel : (0 <= p)%Z -> forall a b, bends_within fuel p e limits a b = true ->
  spans p (Between a b) x -> Rabs (derivative (S (S k)) e x) * two p <= IZR (pick k limits).
Proof.
  intros P.
  induction fuel; intros a b H X; cbn [bends_within] in H; apply orb_true_iff in H as [H|H]; try easy;
    apply andb_true_iff in H as [A B].
  1-2: apply (derivative_spans p (S (S k)) e _ _ P) in X; revert X; destruct k; now apply at_most_true.
  destruct (Rle_dec (x * two p) (IZR (down (a + b) 1))); [apply (IHfuel _ _ A)|apply (IHfuel _ _ B)]; simpl in *; lra.
Qed.

Section Cells.
  Variables (c : curve) (bits : Z).

  Section Cell.
    Local Open Scope Z_scope.
    Variables (e : formula) (middle half : Z).

    (** Rounding a product loses at most 1 - 2^-bits. What is left of 1 covers the error of this precision. *)
    Definition more_places : Z := bits + 40 + 10 * Z.max 0 (Z.log2 (Z.abs middle) - bits).

    Definition off_by (J : jet span) (k : nat) (n : Z) : span :=
      let m := Z.shiftl n more_places in s_sub (of_order k J) (Between m m).

    (** The limit on the next derivative but one that the line's error leaves, if J is the jet at the middle. *)
    Definition bend_limit (J : jet span) (k : nat) (l : line) : option Z :=
      let (A, B) := (off_by J k (line_start l), off_by J (S k) (line_rise l)) in
      if A then if B then
        let allowed := Z.shiftl (Z.shiftl (line_error l - 1) bits + 1) more_places in
        Some (Z.shiftl (allowed - Z.shiftl (magnitude A) bits - half * magnitude B) (bits + 1) / (half * half))
      else None else None.

    (** For a cell with no hint. *)
    Definition guessed (J : jet span) (X : span) : line * line :=
      let K := jet_on (bits + more_places) e X in
      let near k := match of_order k J with Between _ b => up b more_places | _ => 0 end in
      let line k := Line (near k) (near (S k))
        (3 + up half bits + up (half * half * magnitude (of_order (S (S k)) K)) (more_places + 2 * bits + 1)) in
      (line 0%nat, line 1%nat).

    Definition tested (hint : option (line * line)) : line * line :=
      let p := bits + more_places in let place n := Z.shiftl n more_places in
      let J := jet_on p e (Between (place middle) (place middle)) in
      let (a, b) := (place (middle - half), place (middle + half)) in
      let lines := match hint with Some lines => lines | None => guessed J (Between a b) end in
      match bend_limit J 0 (fst lines), bend_limit J 1 (snd lines) with
      | Some second, Some third =>
          if (0 <=? line_error (fst lines)) && bends_within 32 p e (second, third) a b then lines else no_lines
      | _, _ => no_lines
      end.
  End Cell.

  Definition half_of (level : Z) : Z := Z.shiftl 1 (level - 1).
  Definition middle_of (level index : Z) : Z := Z.shiftl (2 * index + 1) (level - 1).

  Definition branch_holds (l u : Z) (b : branch) : bool :=
    match starts b with Some n => (Z.shiftl n bits <=? l)%Z | None => true end &&
    match stops b with Some n => (u <=? Z.shiftl n bits)%Z | None => true end.

  (** The lines of the value and of the slope. The hints are looked up by the cell's middle. *)
  Definition cell_lines (hint : Z -> option (line * line)) (level index : Z) : line * line :=
    let (half, middle) := (half_of level, middle_of level index) in
    match find (branch_holds (middle - half) (middle + half)) (branches c) with
    | Some b => if allowed c (middle - half) (middle + half) then tested (branch_formula b) middle half (hint middle)
                else no_lines
    | None => no_lines
    end.

  Definition on_line (l : line) (t : Z) : Z := (line_start l + down (line_rise l * t) bits)%Z.

  Definition true_line (k : nat) (middle half : Z) (l : line) : Prop :=
    (forall t, (- half <= t <= half)%Z ->
       exists v, reaches c bits k (IZR (middle + t)) v /\ Rabs (v - IZR (on_line l t)) <= IZR (line_error l)) /\
    (forall z, IZR (middle - half) <= z <= IZR (middle + half) -> exists w, attains c (S (S k)) (z / two bits) w /\
       Rabs w * (IZR half * IZR half) <= 2 * IZR (line_error l) * two bits).

  Definition true_cells (cells : Z -> Z -> line * line) : Prop :=
    forall level index k, (1 <= level)%Z -> (k < 2)%nat -> (0 <= line_error (fst (cells level index)))%Z ->
      true_line k (middle_of level index) (half_of level) (pick k (cells level index)).

  Hypotheses (Supported : supported c = true) (Bits : (0 <= bits)%Z).
  Let U := two_pos bits Bits.

  Lemma limit_budget e middle half k l limit : (0 < half)%Z ->
    let more := more_places middle in let x := IZR middle / two bits in
    bend_limit middle half (jet_on (bits + more) e (Between (Z.shiftl middle more) (Z.shiftl middle more))) k l =
      Some limit ->
    Rabs (derivative k e x * two bits - IZR (line_start l)) * two bits +
    Rabs (derivative (S k) e x * two bits - IZR (line_rise l)) * IZR half +
    IZR limit / two (bits + more) * (IZR half * IZR half) / 2 <= (IZR (line_error l) - 1) * two bits + 1.
  Proof.
    intros Half more x. assert (More : (0 <= more /\ 0 <= bits + more)%Z) by (unfold more, more_places; lia).
    destruct More as [M P]. pose proof (two_pos more M) as E. set (J := jet_on _ _ _). unfold bend_limit. fold more.
    assert (Off : forall j n, (if off_by middle J j n then true else false) = true ->
      Rabs (derivative j e x * two bits - IZR n) * two more <= IZR (magnitude (off_by middle J j n))).
    { intros j n Some.
      assert (Place : forall m, spans (bits + more) (Between (Z.shiftl m more) (Z.shiftl m more)) (IZR m / two bits)).
      { intros m. simpl. rewrite two_plus, <- Rmult_assoc, scale_back, shiftl_real by easy. lra. }
      eapply Rle_trans, (at_most_true (bits + more) (off_by middle J j n)); [|easy| |apply sub_spans, Place].
      - rewrite two_plus, <- Rmult_assoc by easy. apply Rmult_le_compat_r; [lra|].
        rewrite <- (scale_back bits Bits (IZR n)), <- Rmult_minus_distr_r at 1.
        apply abs_mul_le; [apply Rle_refl|cases; lra].
      - unfold at_most. rewrite Z.leb_refl. now destruct (off_by _ _ _ _).
      - apply derivative_spans, Place. easy. }
    generalize (Off k (line_start l)) (Off (S k) (line_rise l)).
    destruct (off_by middle J k _), (off_by middle J (S k) _); try easy.
    generalize (magnitude (Between lo hi)) (magnitude (Between lo0 hi0)).
    intros a b A B [= <-]. specialize (A eq_refl). specialize (B eq_refl). set (n := Z.shiftl _ (bits + 1)).
    pose proof (div_down_le n (half * half) ltac:(nia)) as D. set (limit := (n / _)%Z) in *. unfold n in D.
    autorewrite with real in D. rewrite two_plus in * by easy. change (two 1) with 2 in D. apply IZR_lt in Half.
    apply (Rmult_le_compat_r (two bits)) in A; [|lra]. apply (Rmult_le_compat_r (IZR half)) in B; [|lra].
    apply (Rmult_le_reg_r (two more)); [easy|]. rewrite !Rmult_plus_distr_r.
    replace (_ / 2 * two more) with (IZR limit * (IZR half * IZR half) / two bits / 2) by (field; lra).
    pose proof (scale_back bits Bits (IZR limit * (IZR half * IZR half))) as F. set (q := _ / two bits) in F |- *.
    rewrite <- F in D.
    assert (q <= 2 * (((IZR (line_error l) - 1) * two bits + 1) * two more - IZR a * two bits - IZR half * IZR b))
      by (apply (Rmult_le_reg_r (two bits)); lra). lra.
  Qed.

  Lemma floor_loss n : 0 <= IZR n - IZR (down n bits) * two bits <= two bits - 1.
  Proof.
    unfold two, down. rewrite <- mult_IZR, <- !minus_IZR, Z.shiftr_div_pow2 by easy.
    generalize (Z.div_mod n (2 ^ bits)) (Z.mod_pos_bound n (2 ^ bits)). split; apply IZR_le; lia.
  Qed.

  Lemma tested_true b middle half hint k : In b (branches c) -> (0 < half)%Z -> (k < 2)%nat ->
    (forall z, IZR (middle - half) <= z <= IZR (middle + half) -> on_branch b (z / two bits) /\
      defined_at c (z / two bits)) ->
    let lines := tested (branch_formula b) middle half hint in
    (0 <= line_error (fst lines))%Z -> true_line k middle half (pick k lines).
  Proof.
    intros I Half K On. unfold tested. set (e := branch_formula b).
    set (lines := match hint with Some _ => _ | _ => _ end).
    destruct (bend_limit _ _ _ 0 _) as [second|] eqn:E0; [|simpl; lia].
    destruct (bend_limit _ _ _ 1 _) as [third|] eqn:E1; [|simpl; lia].
    destruct (_ && _) eqn:E; [intros _|simpl; lia]. apply andb_true_iff in E as [_ Within].
    pose proof (limit_budget e middle half k (pick k lines) (pick k (second, third)) Half
      ltac:(destruct k as [|[|]]; [exact E0|exact E1|clear - K; lia])) as Budget. clear E0 E1. cbv zeta in Budget.
    set (more := more_places middle) in *.
    assert (0 <= more /\ 0 <= bits + more)%Z as [More P] by (unfold more, more_places; lia).
    set (M := IZR (pick k _) / _) in Budget. set (l := pick k lines) in *. apply IZR_lt in Half.
    assert (Bend : forall z, IZR (middle - half) <= z <= IZR (middle + half) ->
      Rabs (derivative (S (S k)) e (z / two bits)) <= M).
    { intros z Z. apply (Rmult_le_reg_r (two (bits + more))); [now apply two_pos|]. unfold M.
      rewrite scale_back by easy.
      apply (bends_within_true _ _ _ _ _ _ P _ _ Within). simpl.
      rewrite two_plus, <- Rmult_assoc, scale_back, !shiftl_real by easy.
      pose proof (two_pos more More). nra. }
    clearbody M l. clear Within. set (A := _ - IZR (line_start l)) in Budget.
    set (B := _ - IZR (line_rise l)) in Budget.
    assert (1 <= two bits) by (apply IZR_le; lia). pose proof (Rabs_pos A). pose proof (Rabs_pos B). split.
    - intros t [T1%IZR_le T2%IZR_le]. rewrite opp_IZR in T1. set (z := IZR (middle + t)).
      assert (Z : forall s, - IZR half <= s <= IZR half -> IZR (middle - half) <= IZR middle + s <= IZR (middle + half))
        by (intros; autorewrite with real; lra).
      exists (derivative k e (z / two bits) * two bits). split.
      { exists b. rewrite scale_forth by easy.
        repeat split; try easy; apply On; unfold z; rewrite (plus_IZR _ t); now apply Z. }
      assert (Near : bends_at_most (derivative k e) (derivative (S k) e) M (IZR (middle - half) / two bits)
        (IZR (middle + half) / two bits)).
      { exists (derivative (S (S k)) e). intros x X%unscaled; [|easy]. rewrite <- (scale_forth bits Bits x).
        destruct (On _ X) as [O D]. destruct (branch_agrees c b _ Supported I O D).
        do 2 (split; [apply derivative_derives; [lia|easy]|]). now apply Bend. }
      assert (0 <= M) by (eapply Rle_trans, Bend, (Z 0); [apply Rabs_pos|lra]).
      apply (near_tangent _ _ _ _ _ (IZR middle / two bits) (z / two bits)) in Near;
        try (apply unscaled; rewrite ?scale_back by easy; unfold z; autorewrite with real; easy || lra).
      set (C := _ - _ - _) in Near.
      apply (fun H => abs_mul_le _ (two bits * two bits) _ (two bits * two bits) H) in Near; [|cases; nra].
      replace (_ / 2 * _) with (M * (IZR t * IZR t) / 2) in Near by (unfold z; rewrite plus_IZR; field; lra).
      assert (M * (IZR t * IZR t) <= M * (IZR half * IZR half)) by (apply Rmult_le_compat_l; nra).
      assert (Rise : Rabs (B * IZR t) <= Rabs B * IZR half) by (apply abs_mul_le; [|apply abs_le]; lra).
      assert (Start : Rabs (A * two bits) <= Rabs A * two bits) by (apply abs_mul_le; [|apply abs_le]; lra).
      pose proof (floor_loss (line_rise l * t)) as Floor. rewrite mult_IZR in Floor. set (d := _ - IZR (on_line l t)).
      assert (d * two bits = C * (two bits * two bits) + A * two bits + B * IZR t +
        (IZR (line_rise l) * IZR t - IZR (down (line_rise l * t) bits) * two bits))
        by (unfold d, C, A, B, on_line, z; rewrite !plus_IZR; field; lra).
      clearbody d A B C. rewrite abs_le in *. split; apply (Rmult_le_reg_r (two bits)); lra.
    - intros z Z. exists (derivative (S (S k)) e (z / two bits)).
      split; [exists b; split; [easy|split; [now apply On|easy]]|].
      apply Bend, (Rmult_le_compat_r (IZR half * IZR half)) in Z; nra.
  Qed.

  Lemma holds_on_branch l u b z : branch_holds l u b = true -> IZR l <= z <= IZR u -> on_branch b (z / two bits).
  Proof.
    intros [L R]%andb_true_iff Z. pose proof (scale_back bits Bits z).
    split; [destruct (starts b); [apply Z.leb_le, IZR_le in L; rewrite shiftl_real in L by easy|easy]|
            destruct (stops b); [apply Z.leb_le, IZR_le in R; rewrite shiftl_real in R by easy|easy]]; nra.
  Qed.

  Theorem cell_lines_true hint : true_cells (cell_lines hint).
  Proof.
    intros level index k Level K. unfold cell_lines. destruct (find _ _) as [b|] eqn:F; [|simpl; lia].
    destruct (allowed _ _ _) eqn:A; [|simpl; lia]. apply find_some in F as [I On].
    apply tested_true; [easy|unfold half_of; rewrite Z.shiftl_1_l; lia|easy|]. intros z Z.
    split; [apply (holds_on_branch _ _ _ _ On Z)|now apply (allowed_on c bits Supported Bits _ _ A)].
  Qed.
End Cells.
