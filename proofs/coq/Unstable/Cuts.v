(** Cuts for the leaf over the unstable units: the counterpart of cuts.py.

    With g the goal's gradient at a unit, swing · |g| <= c g + β. Each side of the unit has a form κ in the direction
    that is not negative on the cube. With P = κ⁺ + κ⁻ and Δ = κ⁺ - κ⁻, the goal grows by Σ g (deviation Δ + c P) + β P,
    which is not negative, if those terms are injected into the network. *)

From Lip Require Export Unstable.Tangents Gradient.Leaf.

Definition cut_slope_bits : Z := 12.

Section Cuts.
  Local Open Scope Z_scope.
  Variables (P : problem) (G : goal) (X : region) (b places : Z) (numbers : nat -> zrow).

  (** (c, β) for this swing, if g lies between the two ends. *)
  Definition cut_chord (swing low high : Z) : Z * Z :=
    let at_end g := up (Z.shiftl (Z.abs g * swing) cut_slope_bits) (bits P) in
    let c := (at_end high - at_end low) / Z.max (high - low) 1 in
    (c, Z.max (at_end low - c * low) (at_end high - c * high)).

  (** Σ |n_j| + n_j t_j, as a form in the [free] directions and 1. *)
  Definition side_form (free : nat) (r : zrow) : nat -> Z :=
    let n := scattered free r in let constant := zsum free (fun j => Z.abs (n j)) in join free n (fun _ => constant).

  (** κ⁺ + sign κ⁻ of a unit. The sides of a stable unit have no numbers. *)
  Definition both_sides (units : list (nat * nat)) (free : nat) (sign : Z) (k i : nat) : nat -> Z :=
    let rank := length (filter (fun u => (fst u <? k) || (fst u =? k) && (snd u <? i))%nat units) in
    let form side := side_form free (if is_unstable X k i then numbers (2 * rank + side)%nat else []) in
    let (plus, minus) := (form 0%nat, form 1%nat) in fun j => plus j + sign * minus j.

  Definition cut_injection : injection :=
    let '(units, free) := (unstable_units P X, chosen (free_directions P G)) in
    let '(m, n) := (chosen units, S free) in
    let ranges := snd (backward_pass P G X (is_unstable X)) in
    let chord k i := cut_chord (slope_swing (X k i)) (bottom (ranges k) i) (top (ranges k) i) in
    let sides := both_sides (unstable_before P X (S (depth P))) free in
    let chords := memo m (fun q => chord (fst (choice units q)) (snd (choice units q))) in
    let of_unit sign q := sides sign (fst (choice units q)) (snd (choice units q)) in
    let totals := pack m (memo m (fun q => nonzeros n (of_unit 1 q))) in
    {| enlarge k i :=
         if is_unstable X k i then
           let gain := slope_swing (X k i) + Z.shiftl (Z.abs (fst (chord k i))) (bits P - cut_slope_bits) in
           up (Z.shiftl (sides 1 k i free * gain) (1 + (b - places))) (bits P)
         else 0;
       slack := 2 * Z.of_nat n;
       correction r later :=
         let carried := vecmat n m (fun q => later q * fst (chords q)) totals in
         let own :=
           if (r <? m)%nat then let difference := of_unit (-1) r in fun j => Z.shiftl (difference j) (b - places)
           else let exact := vecmat n m (fun q => snd (chords q)) totals in
                fun j => down (Z.shiftl (exact j) (b - places)) (bits P + cut_slope_bits) in
         fun j => own j + down (carried j) (places + cut_slope_bits) |}.
End Cuts.

Definition is_cube (kind : norm_kind) : bool := match kind with Linf => true | _ => false end.

Definition read_side (free : nat) (pair : json * json) : result zrow :=
  do directions <- sequence (fst pair);
  do directions <- each (below free) directions;
  do numbers <- sequence_of (length directions) (snd pair);
  do numbers <- each (integer (- 2 ^ 31) (2 ^ 31)) numbers;
  let r := combine directions numbers in
  require ascending 0 free r else "a side's directions must be in increasing order";
  Ok r.

Definition read_cuts (P : problem) (G : goal) (X : region) (b : Z) (cuts : json) : result injection :=
  do _ <- record cuts ["bits"; "directions"; "numbers"]%string [];
  do places <- integer 0 b (field cuts "bits");
  do directions <- sequence (field cuts "directions");
  do numbers <- sequence_of (length directions) (field cuts "numbers");
  do sides <- each (read_side (chosen (free_directions P G))) (combine directions numbers);
  let m := chosen (unstable_units P X) in
  require forallb (fun r : zrow => if r then true else false) (skipn (2 * m) sides)
    else "a cut names a unit that the case does not have";
  require is_cube (norm_in P) && (count G =? 1)%nat
    else "these cuts need the inf norm on the inputs, and a goal of one row";
  require affordable P m else "the listed units are past the limit on work";
  Ok (cut_injection P G X b places (of_list [] sides)).

Lemma cut_chord_above P swing low high g : (0 <= bits P)%Z -> 0 <= IZR swing -> IZR low <= g <= IZR high ->
  let (c, beta) := cut_chord P swing low high in
  IZR swing * Rabs g * two cut_slope_bits <= (IZR c * g + IZR beta) * two (bits P).
Proof.
  intros Bits Swing I. unfold cut_chord. set (c := (_ / _)%Z). pose proof (two_pos _ Bits).
  pose proof (fun e => up_ge (Z.shiftl (Z.abs e * swing) cut_slope_bits) _ Bits) as Up.
  generalize (Up low) (Up high). clear Up. autorewrite with real. rewrite !shiftl_real by easy. autorewrite with real.
  set (beta := Rmax _ _). assert (Beta := conj (Rmax_l _ _ : _ <= beta) (Rmax_r _ _ : _ <= beta)). clearbody beta c.
  set (a := IZR swing * two cut_slope_bits). assert (0 <= a) by (apply Rmult_le_pos; [easy|now apply IZR_le]).
  intros Low High. assert (Ends : a * Rabs (IZR low) <= (IZR c * IZR low + beta) * two (bits P) /\
                                  a * Rabs (IZR high) <= (IZR c * IZR high + beta) * two (bits P))
                                    by (unfold a; split; nra).
  enough (a * Rabs g <= (IZR c * g + beta) * two (bits P)) by (unfold a in *; lra). clearbody a. clear - I Ends H0.
  generalize (linear_at_ends (a - IZR c * two (bits P)) _ _ _ I) (linear_at_ends (- a - IZR c * two (bits P)) _ _ _ I).
  intros A%Rmax_Rle B%Rmax_Rle. destruct Ends.
  assert (forall x, a * x <= a * Rabs x /\ - a * x <= a * Rabs x) as Abs by (intros; cases; nra).
  pose proof (Abs (IZR low)). pose proof (Abs (IZR high)). unfold Rabs at 1. destruct (Rcase_abs g); lra.
Qed.

Lemma side_form_range free r t : (forall j, (j < free)%nat -> Rabs (t j) <= 1) -> t free = 1 ->
  0 <= applied (S free) (side_form free r) t <= 2 * IZR (side_form free r free).
Proof.
  intros Small One. unfold applied, side_form, join. cbn [sum]. rewrite Nat.ltb_irrefl, One, zsum_real.
  match goal with |- _ <= ?a + ?c * 1 <= _ => enough (Rabs a <= c) as ?%abs_le by lra end.
  apply sum_abs_le. intros j J. rewrite (proj2 (Nat.ltb_lt _ _) J), abs_IZR, <- Rmult_1_r.
  apply abs_mul_le; auto using Rle_refl.
Qed.

Section Sound.
  Variables (P : problem) (G : goal) (X : region) (b places : Z) (numbers : nat -> zrow) (s : state).
  Hypotheses (WF : well_formed P) (L : lies_in P G X s) (Places : (0 <= places <= b)%Z) (One : count G = 1%nat).
  Local Notation U := (two (bits P)).
  Local Notation K := (two cut_slope_bits).
  Local Notation free := (chosen (free_directions P G)).
  Local Notation units := (unstable_units P X).
  Local Notation t := (free_part P G s).
  Let Bits := bits_large P WF.
  Let Pu : 0 < U. Proof. apply two_pos. lia. Qed.
  Let Pk : 0 < K. Proof. now apply two_pos. Qed.
  Let Pp : 0 < two places. Proof. now apply two_pos. Qed.

  Let sides := both_sides X numbers (unstable_before P X (S (depth P))) free.
  Let form sign k i := applied (S free) (sides sign k i) t / two places.
  Let chord k i := let g := snd (backward_pass P G X (is_unstable X)) k in
                   cut_chord P (slope_swing (X k i)) (bottom g i) (top g i).
  Let added k i := IZR (fst (chord k i)) / K * form 1 k i.
  Let gained k i := IZR (snd (chord k i)) / (U * K) * form 1 k i.
  Let injected k i := deviation P X s k i * form (-1) k i + added k i.

  Fixpoint changed (k : nat) : vector := fun i =>
    slope s k i * wdot (weight P k i) (match k with O => st s | S k => changed k end) + injected k i.

  Lemma free_part_small j : Rabs (t j) <= 1.
  Proof.
    unfold free_part, join. destruct (Nat.ltb_spec j free) as [[J _]%picked|]; [|cases; lra].
    eapply Rle_trans; [apply norm_entry, J|apply L].
  Qed.

  Lemma forms_range k i : Rabs (form (-1) k i) <= form 1 k i /\ form 1 k i * two places <= 2 * IZR (sides 1 k i free).
  Proof.
    assert (Last : t free = 1) by (unfold free_part, join; now rewrite Nat.ltb_irrefl).
    pose proof (fun r => side_form_range free r t (fun j _ => free_part_small j) Last) as Range.
    assert (exists r r', forall sign, sides sign k i = fun j => side_form free r j + sign * side_form free r' j)%Z
      as (r & r' & E) by (do 2 eexists; reflexivity).
    assert (F : forall sign, form sign k i * two places
      = applied (S free) (side_form free r) t + IZR sign * applied (S free) (side_form free r') t).
    { intros. unfold form, Rdiv. rewrite Rmult_assoc, Rinv_l, Rmult_1_r, E by lra. unfold applied. one_sum.
      apply sum_ext. intros. autorewrite with real. lra. }
    generalize (F 1%Z) (F (-1)%Z) (Range r) (Range r'). rewrite E, plus_IZR, mult_IZR, abs_le. intros.
    repeat split; nra.
  Qed.

  Lemma stable_forms k i sign : is_unstable X k i = false -> form sign k i = 0.
  Proof.
    intros E. unfold form, applied. rewrite sum_zero; [lra|]. intros j _. unfold sides, both_sides. rewrite E.
    enough (IZR (side_form free [] j) = 0) by (autorewrite with real; nra). unfold side_form, join.
    destruct (Nat.ltb_spec j free); [now rewrite scattered_entry|]. rewrite zsum_real. apply sum_zero. intros.
    rewrite abs_IZR, scattered_entry by easy. apply Rabs_R0.
  Qed.

  Lemma goal_grows : goal_value P G (se s (depth P))
    <= row_value P G (changed (depth P)) 0 + sum_over units (fun u => gained (fst u) (snd u)).
  Proof.
    apply Rmult_le_reg_r with U; [easy|]. rewrite (goal_by_gradient P G X), Rmult_plus_distr_r, sum_unstable by easy.
    replace (row_value _ _ _ _ * U) with (sum (width P (depth P)) (fun i => goal_covector G U i * changed (depth P) i))
      by (unfold row_value, goal_covector; one_sum; apply sum_ext; intros; lra).
    rewrite (gradients_telescope P (slope s) _ (st s) changed injected WF) by now intros [|k].
    rewrite Rplus_assoc, <- Rplus_0_r at 1. apply Rplus_le_compat_l. rewrite <- sum_scale_r, <- sum_plus.
    apply sum_nonneg.
    intros k Hk. rewrite <- sum_scale_r, <- sum_plus. apply sum_nonneg. intros i I. apply le_S_n in Hk. cbn [fst snd].
    unfold injected, added, gained. destruct (is_unstable X k i) eqn:E; [|rewrite !stable_forms by easy; lra].
    pose proof (deviation_bounds P G X s WF L k i (conj Hk I)) as D. apply Z.ltb_lt, IZR_lt, Rlt_le in E.
    pose proof (proj2 (backward_describes P G X (is_unstable X) s WF L) k Hk i I) as Inside.
    apply (cut_chord_above P _ _ _ _ ltac:(lia) E) in Inside. fold (chord k i) in Inside.
    destruct (chord k i) as [c beta].
    cbn [fst snd]. set (g := covector _ _ _ _ _) in *. destruct (forms_range k i) as [Small _].
    assert (Line : Rabs (g * deviation P X s k i) <= (IZR c * g + IZR beta) / K).
    { apply Rmult_le_reg_r with (K * U); [nra|]. replace (_ / K * _) with ((IZR c * g + IZR beta) * U) by (field; lra).
      rewrite Rabs_mult. apply (Rmult_le_compat_r (Rabs g * K)) in D; [lra|]. pose proof (Rabs_pos g). nra. }
    pose proof (abs_mul_le _ _ _ _ Line Small) as ?%abs_le.
    replace (IZR beta / (U * K) * _ * U) with (IZR beta / K * form 1 k i) by (field; lra). lra.
  Qed.

  Lemma sizes_hold k i : is_unit P k i ->
    (IZR (slope_swing (X k i)) * Rabs (form (-1) k i) + Rabs (added k i) * U) * two b
    <= IZR (enlarge (cut_injection P G X b places numbers) k i) * U.
  Proof.
    intros I. unfold cut_injection, added. cbn [enlarge]. fold sides (chord k i).
    destruct (is_unstable X k i) eqn:E; [|rewrite !stable_forms, Rmult_0_r, Rabs_R0 by easy; lra].
    eapply Rle_trans; [|apply up_ge; lia]. apply Z.ltb_lt, IZR_lt in E. destruct (forms_range k i) as [Small Large].
    rewrite shiftl_real, mult_IZR, plus_IZR, shiftl_real, abs_IZR, two_plus by (unfold cut_slope_bits; lia).
    change (two 1) with 2. set (c := IZR (fst _)). set (f := two (bits P - _)). set (h := two (b - places)).
    assert (0 < f /\ 0 < h) as [] by (split; apply two_pos; unfold cut_slope_bits; lia).
    replace (two b) with (h * two places) by (unfold h; rewrite <- two_plus by lia; f_equal; lia).
    replace U with (f * K) by (unfold f; rewrite <- two_plus by (unfold cut_slope_bits; lia); f_equal; lia).
    pose proof (Rabs_pos c). pose proof (Rabs_pos (form (-1) k i)).
    replace (Rabs (c / K * _) * _) with (Rabs c * f * form 1 k i).
    2: { unfold Rdiv. rewrite !Rabs_mult, Rabs_inv, (Rabs_pos_eq K), (Rabs_pos_eq (form _ _ _)) by lra. field. lra. }
    apply (Rmult_le_compat_r ((IZR (slope_swing (X k i)) + Rabs c * f) * h)) in Large; [|apply Rmult_le_pos; nra].
    apply (Rmult_le_compat_r (IZR (slope_swing (X k i)) * (h * two places))) in Small; [lra|apply Rmult_le_pos; nra].
  Qed.

  Lemma rounded_directions c n : (0 <= n)%Z ->
    Rabs (applied (S free) (fun j => down (c j) n) t - applied (S free) c t / two n) <= INR (S free).
  Proof.
    intros N. pose proof (rounded_form _ N (S free) c t) as R. pose proof (two_pos _ N).
    assert (mass (S free) t <= INR (S free) * 1) by (rewrite <- sum_const; apply sum_le; intros; apply free_part_small).
    set (q := _ / two n). replace (applied _ c t) with (q * two n) in R by (unfold q; field; lra).
    rewrite abs_le in *. split; nra.
  Qed.

  Theorem cuts_change : changes P G X b s (S free) (cut_injection P G X b places numbers) (form (-1)) added changed
    (sum_over units (fun u => gained (fst u) (snd u))).
  Proof.
    split; [now intros [|k]|apply sizes_hold|intros; unfold added; rewrite stable_forms by easy; lra|..].
    2: { rewrite One, norm_single. eapply Rle_trans; [apply goal_grows|apply Rle_abs]. }
    intros r later _. unfold cut_injection, memo. cbn [correction slack]. fold sides. set (totals := pack _ _).
    assert (Totals : forall c, applied (S free) (vecmat (S free) (chosen units) c totals) t
                               = applied (chosen units) c (at_unit P X (form 1)) * two places).
    { intros c. unfold applied at 1. rewrite vecmat_real by (intros; apply nonzeros_ascends). unfold applied at 1.
      one_sum. apply sum_ext. intros. unfold totals. cbn [row_at]. rewrite nonzeros_dot. unfold at_unit, form, applied.
      field. lra. }
    set (carried := vecmat _ _ (fun q => later q * _)%Z _). set (own := if (r <? _)%nat then _ else _).
    replace (applied (S free) _ t)
      with (applied (S free) own t + applied (S free) (fun j => down (carried j) (places + cut_slope_bits)) t)
      by (unfold applied; one_sum; apply sum_ext; intros; rewrite plus_IZR; lra).
    pose proof (rounded_directions carried (places + cut_slope_bits) ltac:(unfold cut_slope_bits; lia)) as Carried.
    replace (_ / _) with (applied (chosen units) later (at_unit P X added)) in Carried.
    2: { unfold carried. rewrite Totals, two_plus by easy. unfold applied, Rdiv. one_sum. apply sum_ext. intros.
         rewrite mult_IZR. unfold at_unit, added, chord. field. lra. }
    assert (Shifted : forall c, applied (S free) (fun j => Z.shiftl (c j) (b - places)) t
                                = two b * (applied (S free) c t / two places)).
    { intros c. replace b with (b - places + places)%Z at 1 by lia. rewrite two_plus by lia. unfold applied, Rdiv.
      one_sum. apply sum_ext. intros. rewrite shiftl_real by lia. field. lra. }
    rewrite mult_IZR, <- INR_IZR_INZ. set (target := join _ _ _ r).
    enough (Rabs (applied (S free) own t - two b * target) <= INR (S free)) by (rewrite abs_le in *; lra).
    unfold own, target, join. destruct (r <? _)%nat.
    - rewrite Shifted, Rminus_diag_eq, Rabs_R0 by easy. apply pos_INR.
    - eapply Rle_trans; [right|apply rounded_directions with (n := (bits P + cut_slope_bits)%Z); unfold cut_slope_bits;
        lia].
      f_equal. f_equal; [reflexivity|]. rewrite Shifted, Totals, two_plus by (easy || lia).
      unfold sum_over, applied, Rdiv. one_sum. apply sum_ext. intros. unfold at_unit, gained, chord. field. lra.
  Qed.
End Sound.

Lemma read_cuts_change P G X b cuts I s : well_formed P -> lies_in P G X s -> read_cuts P G X b cuts = Ok I ->
  exists shift added e extra, changes P G X b s (chosen (free_directions P G) + 1) I shift added e extra.
Proof.
  intros WF L H. step H as _ _. step H as places ?%integer_ok. step H as directions _. step H as numbers _.
  step H as sides _. step H as _. step H as [_ One%Nat.eqb_eq]%andb_prop. step H as _. injection H as <-.
  rewrite Nat.add_1_r. do 4 eexists. now apply cuts_change.
Qed.
