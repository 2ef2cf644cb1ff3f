(** For each unit, a line near its value and one near its slope: `_activated` of second_order/layers.py. *)

From Lip Require Export Cells.Slopes Cells.Products.
From Lip Require Import Rules.Points.

Section Lines.
  Local Open Scope Z_scope.
  Variables (P : problem) (X : region) (role : nat -> roles).
  Local Notation b := (bits P).

  Definition level_fit (offset error : Z) : fit := Build_fit 0 offset error.
  Definition identity_fit : fit := Build_fit (one P) 0 0.

  (** A cell that only touches the kink decides no phase: all leaves must allow the same slopes at a point. *)
  Definition relu_lines (r : range) (lo hi : Z) : fit * fit :=
    let (left, right) := (- Z.min lo 0, Z.max hi 0) in
    let chord := Z.shiftl right b / Z.max (left + right) 1 in
    let half := up (Z.max (chord * left) (Z.shiftl right b - chord * right)) (b + 1) in
    let (flattest, steepest) := (if 0 <? lo then most r else least r, if hi <? 0 then least r else most r) in
    let middle := down (flattest + steepest) 1 in
    (Build_fit chord half half, level_fit middle (steepest - middle)).

  (** If an activation gives no answer, what the region says still holds. *)
  Definition unit_lines (k i : nat) (lo hi : Z) : fit * fit :=
    let r := X k i in
    let clamp e := Z.min (Z.max e (low r)) (high r) in
    match smooth P k i with
    | Some c => match fitted_lines (ask P) c b (clamp lo) (clamp hi) with
                | Some lines => lines
                | None => (level_fit (value_low (drawn r)) (value_high (drawn r) - value_low (drawn r)),
                           level_fit (least r) (most r - least r))
                end
    | None => if relu P k i then relu_lines r (clamp lo) (clamp hi) else (identity_fit, level_fit (one P) 0)
    end.

  (** x y is y0 x + x0 y - x0 y0, within the product of the reaches. Each factor takes half, and 1 for the floor. *)
  Definition layer_lines (k : nat) (z : form) : nat -> fit * fit := memo (width P k) (fun i =>
    let (c, reach) := (origin z i, form_reach z i) in
    match role k i with
    | Some (_, j) =>
        (Build_fit (origin z j) (down (- c * origin z j) (b + 1)) (up (reach * form_reach z j) (b + 1) + 1),
          identity_fit)
    | None => unit_lines k i (c - reach) (c + reach)
    end).

  (** A factor whose form reaches far beyond the region's bounds gives way to the interval. *)
  Definition restrained (k : nat) (z : form) : form :=
    let size i := Z.max (high (X k i)) (- low (X k i)) in
    let limit := memo (width P k) (fun i =>
      match role k i with
      | Some (_, j) => let limit := size i + size j in
                       if Z.shiftl (limit + 1) 64 <? Z.abs (origin z i) + form_reach z i then Some limit else None
      | None => None
      end) in
    if some (width P k) (fun i => if limit i then true else false) then
      {| symbols := symbols z; origin i := if limit i then 0 else origin z i;
         term l i := if limit i then 0 else term z l i; blur i := match limit i with Some r => r | None =>
           blur z i end |}
    else z.
End Lines.

Section Sound.
  Variables (P : problem) (G : goal) (X : region) (role : nat -> roles) (s : state).
  Hypotheses (WF : well_formed P) (L : lies_in P G X s) (Valid : valid_pairs P role = true).
  Hypothesis Ranged : forall k i, is_unit P k i -> ranged P k i = true.
  Local Notation b := (bits P).
  Local Notation u := (two (bits P)).
  Let Bits := bits_nonneg P WF.
  Let Positive := two_pos _ Bits.

  (** In the rewritten network. *)
  Definition new_z (k : nat) : vector := mix (role k) (fun i => sz s k i * u).
  Definition new_slope (k : nat) : vector :=
    fun i => match role k i with Some (_, j) => mix (role k) (sz s k) j | None => slope s k i end.

  Definition fits_line (l : fit) (z y : R) : Prop := Rabs (y - fit_value b l z) <= IZR (fit_error l).

  Lemma near_fits l z y : near_fit b l z y -> fits_line l (z * u) (y * u).
  Proof. intros H. eapply Rle_trans; [right|apply H]. f_equal. unfold fit_value. field. lra. Qed.

  Lemma level_fits offset error z y : Rabs (y - IZR offset) <= IZR error -> fits_line (level_fit offset error) z y.
  Proof. unfold fits_line, fit_value. cbn. rewrite !abs_le. lra. Qed.

  Lemma identity_fits z : fits_line (identity_fit P) z z.
  Proof. unfold fits_line, fit_value. cbn. rewrite one_real, Rminus_diag_eq, Rabs_R0 by (easy || field; lra). lra. Qed.

  Lemma half_up x : IZR x <= 2 * IZR (up x (b + 1)) * u.
  Proof.
    pose proof (up_ge x (b + 1) ltac:(lia)) as Up. rewrite two_plus in Up by easy. change (two 1) with 2 in Up. lra.
  Qed.

  (** With 0 <= chord <= 1, relu(z) - chord · z is at least 0, and largest at an end. *)
  Lemma relu_value_fits r lo hi z : IZR lo <= z * u <= IZR hi ->
    fits_line (fst (relu_lines P r lo hi)) (z * u) (Rmax z 0 * u).
  Proof.
    intros I. apply near_fits. unfold near_fit, relu_lines. cbn [fst fit_slope fit_offset fit_error].
    set (chord := (_ / _)%Z).
    assert (C : (0 <= chord <= 2 ^ b)%Z).
    { unfold chord. rewrite Z.shiftl_mul_pow2 by easy. assert (0 < 2 ^ b)%Z by lia.
      split; [apply Z.div_pos|apply Z.div_le_upper_bound]; nia. }
    destruct C as [C0%IZR_le C1%IZR_le]. fold u in C1. set (top := Z.max (chord * _) _). pose proof (half_up top) as Up.
    set (half := IZR (up _ _)) in *. unfold top in Up. autorewrite with real in Up. clearbody chord half. clear top.
    assert (Ends : Rmin (IZR lo) 0 <= z * u <= Rmax (IZR hi) 0 /\ Rmin (IZR lo) 0 <= 0 <= Rmax (IZR hi) 0)
      by (cases; lra).
    pose proof (Rle_trans _ _ _ (Rmax_l _ _) Up). pose proof (Rle_trans _ _ _ (Rmax_r _ _) Up). clear Up I.
    apply abs_le. destruct (Rle_dec 0 z); [rewrite (Rmax_left z) by easy|rewrite (Rmax_right z) by lra];
      (split; [nra|apply Rmult_le_reg_r with u; nra]).
  Qed.

  Lemma unit_lines_fit k i lo hi : is_unit P k i -> IZR lo <= sz s k i * u <= IZR hi ->
    fits_line (fst (unit_lines P X k i lo hi)) (sz s k i * u) (sa s k i * u) /\
    fits_line (snd (unit_lines P X k i lo hi)) (sz s k i * u) (slope s k i * u).
  Proof.
    intros U I. unfold unit_lines. set (lo' := Z.min (Z.max lo _) _). set (hi' := Z.min (Z.max hi _) _).
    assert (I' : IZR lo' <= sz s k i * u <= IZR hi').
    { generalize (z_range _ _ _ _ L k i U (Ranged k i U)). unfold lo', hi'. autorewrite with real. cases; lra. }
    pose proof (slope_true _ _ _ _ L k i U) as Slope. pose proof (slope_range _ _ _ _ L k i U) as Range.
    destruct (state_contained _ _ _ _ L k i U) as [Phase _]. rewrite (a_activated _ _ _ _ L).
    unfold unit_slope, phase_fits, activate in *. clearbody lo' hi'. destruct (smooth P k i) as [c|].
    - destruct (fitted_lines _ _ _ _ _) as [[v d]|] eqn:E.
      + destruct (fitted_lines_true _ (asks_truly P WF) _ _ _ _ _ _ _ (bits_large P WF) E I').
        split; apply near_fits; auto.
      + destruct Phase as (_ & _ & [Value _ _]); [auto|]. split; apply level_fits; rewrite minus_IZR; apply abs_le; lra.
    - destruct (relu P k i).
      2: { split; [apply identity_fits|apply level_fits]. rewrite Slope, one_real by easy. apply abs_le. lra. }
      split; [now apply relu_value_fits|apply level_fits]. set (flat := if (0 <? lo')%Z then _ else _).
      set (steep := if (hi' <? 0)%Z then _ else _). pose proof (down_le (flat + steep) 1 ltac:(easy)) as D.
      change (two 1) with 2 in D. autorewrite with real in *.
      enough (IZR flat <= slope s k i * u <= IZR steep) by (apply abs_le; lra). pose proof (one_pos P WF).
      assert (0 <= least (X k i) /\ most (X k i) <= one P)%Z as [A%IZR_le B%IZR_le]
        by (unfold slopes_shaped in Phase; lia).
      rewrite one_real in B by easy. unfold flat, steep. clear - I' Slope Range A B Positive.
      destruct (Z.ltb_spec 0 lo') as [?%IZR_lt|_], (Z.ltb_spec hi' 0) as [?%IZR_lt|_], Slope as [[E ?]|[E ?]];
        rewrite E in *; split; nra.
  Qed.

  Lemma square_unit k i : is_unit P k i -> smooth P k i = Some Square ->
    sa s k i = sz s k i * sz s k i /\ slope s k i = 2 * sz s k i.
  Proof.
    intros Slope%(slope_true _ _ _ _ L) E. rewrite (a_activated _ _ _ _ L). unfold activate, unit_slope in *.
    rewrite E in *. split; [easy|now apply square_slope].
  Qed.

  Theorem layer_lines_fit k F eps : (k <= depth P)%nat -> in_cube eps -> form_holds (width P k) F eps (new_z k) ->
    exists a, stands_for P role k a (fun i => sa s k i * u) /\ forall i, (i < width P k)%nat ->
      fits_line (fst (layer_lines P X role k F i)) (new_z k i) (a i) /\ (partner (role k) i < width P k)%nat /\
      fits_line (snd (layer_lines P X role k F i)) (new_z k (partner (role k) i)) (new_slope k i * u).
  Proof.
    intros K Cube H. pose proof (fun i => form_reach_bounds _ _ _ _ i Cube H) as Reach. set (c i := IZR (origin F i)).
    exists (fun i => match role k i with
      | Some (_, j) => (c j * new_z k i - c i * c j / 2 + (new_z k i - c i) * (new_z k j - c j) / 2) / u
      | None => sa s k i * u end).
    split; intros i I; unfold layer_lines, memo, partner, new_slope; destruct (role k i) as [[second j]|] eqn:E;
      try easy.
    - destruct (pair_spec P role Valid k i _ _ (conj K I) E) as (J & Back & [-> _]%square_unit); [|easy].
      destruct (pair_spec P role Valid k j _ _ (conj K J) Back) as (_ & _ & [-> _]%square_unit); [|easy].
      unfold new_z, mix. rewrite ?Back, ?E. destruct second; simpl; field; lra.
    - destruct (pair_spec P role Valid k i _ _ (conj K I) E) as (J & Back & _). cbn [fst snd]. split; [|split; [easy|]].
      2: { replace (mix _ _ j * u) with (new_z k j); [apply identity_fits|]. unfold new_z, mix. rewrite Back.
           destruct second; simpl; lra. }
      pose proof (abs_mul_le _ _ _ _ (Reach i I) (Reach j J)) as Rest.
      pose proof (half_up (form_reach F i * form_reach F j)) as Up.
      pose proof (down_near (b + 1) ltac:(lia) (- origin F i * origin F j)) as Round. rewrite two_plus in Round by easy.
      change (two 1) with 2 in Round. unfold fits_line, fit_value, c. cbn [fit_slope fit_offset fit_error].
      rewrite ?plus_IZR, ?mult_IZR, ?opp_IZR in *. assert (Inverse : forall x, x / u * u = x) by (intros; field; lra).
      rewrite abs_le in *.
      split; apply Rmult_le_reg_r with u; rewrite ?Rmult_minus_distr_r, ?Rmult_plus_distr_r, ?Inverse; lra.
    - specialize (Reach i I). unfold new_z, mix in *. rewrite E in *.
      destruct (unit_lines_fit k i (origin F i - form_reach F i) (origin F i + form_reach F i)); [easy| |easy].
      rewrite minus_IZR, plus_IZR. apply abs_le in Reach. lra.
  Qed.

  Lemma restrained_holds k F eps : (k <= depth P)%nat -> form_holds (width P k) F eps (new_z k) ->
    symbols (restrained P X role k F) = symbols F /\ form_holds (width P k) (restrained P X role k F) eps (new_z k).
  Proof.
    intros K H. unfold restrained, memo. destruct (some _ _); [|easy]. split; [easy|]. intros i I. specialize (H i I).
    unfold form_value, varying_part in *. cbn [symbols origin term blur].
    destruct (role k i) as [[second j]|] eqn:E; [|easy]. destruct (_ <? _)%Z; [|easy].
    destruct (pair_spec P role Valid k i _ _ (conj K I) E) as [J _].
    pose proof (fun i I => z_range _ _ _ _ L k i (conj K I) (Ranged k i (conj K I))) as Range.
    generalize (Range i I) (Range j J). unfold applied, new_z, mix. rewrite E, sum_zero, abs_le by (intros; lra). clear.
    autorewrite with real. destruct second; cases; lra.
  Qed.
End Sound.
