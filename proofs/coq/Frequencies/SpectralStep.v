(** The step [spectral]: [spectral_step] of frequencies.py.

    The stencil is scaled by the roots of the two diagonal forms, and rounded. Its norm on the step's torus bounds
    that on a torus which holds both layers, and there the link's weights are a part of its matrix. *)

From Lip Require Base.Lengths.
From Lip Require Export Algebra.Ellipsoids Frequencies.Grids Frequencies.Norms.

Definition norm_bits : Z := 28.

(** * What the step's torus misses *)

(** 2^40 times the share of the norm that this axis is sure to find. *)
Definition axis_share (axis : cell -> Z) (g : grid) : result Z :=
  let (side, start) := (axis (on g), fst (hd (origin, fun _ _ => 0%Z) (weight_taps g))) in
  let span := (axis (corner_of Z.max start (weight_taps g)) - axis (corner_of Z.min start (weight_taps g)))%Z in
  if (span <=? 0)%Z || (axis (least_torus g) <=? side)%Z then Ok (Z.shiftl 1 root_bits)
  else require (span <? side)%Z else "a torus is smaller than its stencil";
       do n <- cosine span (Z.to_pos (2 * side));
       require (1 <? n)%Z else "a torus is smaller than its stencil";
       Ok (n - 1)%Z.

Lemma axis_share_sound axis g n : In axis [x1; x2; x3] -> axis_share axis g = Ok n ->
  0 < IZR n / two root_bits <= 1 /\
  covers (weight_taps g) (fun t => axis (fst t)) (axis (on g)) (Z.max (axis (on g)) (axis (least_torus g)))
    (IZR n / two root_bits).
Proof.
  intros Axis. unfold axis_share. generalize (fst (hd (origin, fun _ _ : nat => 0%Z) (weight_taps g))). intros start.
  set (low := axis (corner_of Z.min _ _)). set (span := (_ - low)%Z). assert (Bits : (0 <= root_bits)%Z) by easy.
  assert (Span : forall t, In t (weight_taps g) -> (low <= axis (fst t) <= low + span)%Z).
  { intros t []%(corners_around start). unfold span, low, at_most in *.
    destruct Axis as [<-|[<-|[<-|[]]]]; unfold matrix in *; lia. }
  pose proof (two_pos _ Bits). destruct (_ || _) eqn:Free; intros E.
  - apply (f_equal (fun r => match r with Ok v => v | _ => n end)) in E as <-. rewrite shiftl_real by easy.
    replace (_ / _) with 1 by (field; lra). split; [lra|]. apply orb_prop in Free as [|].
    + apply (covers_constant _ _ _ _ low). intros t ?%Span. lia.
    + rewrite Z.max_l by lia. apply covers_itself.
  - step E as Fits. step E as m Near%cosine_sound%Rabs_def2. step E as Large%Z.ltb_lt%IZR_lt. injection E as <-.
    rewrite Z2Pos.id in Near by lia. set (c := cos _) in Near.
    assert (0 < IZR (m - 1) / two root_bits < c).
    { rewrite minus_IZR. split; [apply Rdiv_lt_0_compat; lra|]. apply Rmult_lt_reg_r with (two root_bits); [easy|].
      field_simplify; lra. }
    assert (c <= 1) by apply COS_bound. split; [lra|]. apply (covers_all _ _ _ _ low span); easy || lia.
Qed.

Definition coverage (g : grid) : result Z :=
  do a <- axis_share x1 g; do b <- axis_share x2 g; do c <- axis_share x3 g;
  Ok (down (down (a * b) root_bits * c) root_bits).

Definition roomy (g : grid) : torus := torus_of (both Z.max (on g) (least_torus g)).

Lemma roomy_sides g : sides (roomy g) = both Z.max (on g) (least_torus g).
Proof. unfold roomy, torus_of, sides, both. cbn [x1 x2 x3 n1 n2 n3]. f_equal; lia. Qed.

Lemma coverage_sound g n : coverage g = Ok n -> exists share, 0 < share <= 1 /\ IZR n <= share * two root_bits /\
  forall h w f bound, let s := map (fun t => (fst t, f (snd t))) (weight_taps g) in
    norm_below (on g) h w s bound -> norm_below (roomy g) h w s (bound / share).
Proof.
  intros H. step H as a [A First]%axis_share_sound; [|simpl; auto].
  step H as b [B Second]%axis_share_sound; [|simpl; auto].
  step H as c [C Third]%axis_share_sound; [|simpl; auto].
  apply (f_equal (fun r => match r with Ok v => v | _ => n end)) in H as <-.
  assert (Bits : (0 <= root_bits)%Z) by easy. pose proof (two_pos _ Bits) as Pos.
  pose proof (down_le (a * b) _ Bits) as D1. pose proof (down_le (down (a * b) root_bits * c) _ Bits) as D2.
  rewrite mult_IZR in D1, D2. set (t := two root_bits) in *. clearbody t.
  assert (Undo : forall x, x = x / t * t) by (intros; field; lra).
  rewrite (Undo (IZR a)), (Undo (IZR b)) in D1. rewrite (Undo (IZR c)) in D2.
  set (x := IZR a / t) in *. set (y := IZR b / t) in *. set (z := IZR c / t) in *. clearbody x y z.
  exists (x * y * z). assert (0 < x * y <= 1) by nra. split; [nra|]. split.
  - assert (IZR (down (a * b) root_bits) <= x * y * t) by nra.
    apply Rle_trans with (IZR (down (a * b) root_bits) * z); nra.
  - intros h w f bound s. replace (bound / _) with (bound / x / y / z) by (field; lra).
    apply norm_elsewhere; rewrite roomy_sides; now apply covers_map.
Qed.

(** * What rounding the scaled taps hides *)

Lemma small_entries h w (e : nat -> vector) r u v : 0 < r -> INR h * INR w <= r * r -> (forall a b, 0 <= e a b <= 1) ->
  2 * (\sum_(a < h) \sum_(b < w) e a b * u a * v b) <= r * (\sum_(a < h) u a * u a + \sum_(b < w) v b * v b).
Proof.
  intros R Large E. set (x := \sum_(a < h) Rabs (u a)). set (y := \sum_(b < w) Rabs (v b)).
  assert (Cauchy : forall n (f : vector), (\sum_(a < n) Rabs (f a))² <= INR n * (\sum_(a < n) f a * f a)).
  { intros. rewrite !sum_of_seq, <- (Rmult_1_r (INR n)), <- sum_const. apply cauchy. intros. cases; nra. }
  apply Rle_trans with (2 * (x * y)).
  - apply Rmult_le_compat_l; [lra|]. unfold x. rewrite <- sum_of_times. apply sum_of_le. intros a _. unfold y.
    termwise b _.
    rewrite Rmult_assoc, <- Rabs_mult. specialize (E a b). generalize (u a * v b). intros. cases; nra.
  - pose proof (Cauchy h u) as X. pose proof (Cauchy w v) as Y. fold x in X. fold y in Y.
    set (U := \sum_(a < h) u a * u a) in *. set (V := \sum_(b < w) v b * v b) in *.
    assert (0 <= U /\ 0 <= V) as [] by (split; apply sum_of_nonneg; intros; apply Rle_0_sqr).
    assert (x² * y² <= INR h * U * (INR w * V)) by (apply Rmult_le_compat; auto using Rle_0_sqr).
    assert (INR h * INR w * (U * V) <= r * r * (U * V)) by (apply Rmult_le_compat_r; nra).
    apply Rsqr_incr_0_var; [|nra]. pose proof (Rle_0_sqr (r * (U - V))). unfold Rsqr in *. lra.
Qed.

Definition scaled_tap (h w : nat) (left right : nat -> Z) (dropped : Z) (m : matrix) : matrix :=
  stored h w (fun a b => down (m a b * (left a * right b)) dropped).

Lemma scaled_form T h w (s : stencil) left right dropped r u v :
  (0 <= dropped)%Z -> 0 < r -> INR h * INR w <= r * r -> periodic T v ->
  2 * stencil_form T h w s (fun x a => IZR (left a) / two dropped * u x a) (fun x b => IZR (right b) * v x b)
  <= 2 * stencil_form T h w (map (fun t => (fst t, scaled_tap h w left right dropped (snd t))) s) u v
     + INR (length s) * (r * (dot_on T h u u + dot_on T w v v)).
Proof.
  intros Dropped R Large V. pose proof (two_pos _ Dropped) as Pos. rewrite <- sum_of_const. unfold stencil_form.
  rewrite sum_of_map. termwise [o m] _. cbn [fst snd]. unfold dot_on.
  rewrite <- (sum_shift T (fun x => \sum_(b < w) v x b * v x b) o) by (intros x n; now rewrite V). termwise x _.
  set (e a b := IZR (m a b * (left a * right b)) / two dropped - IZR (scaled_tap h w left right dropped m a b)).
  eapply Rle_trans; [|apply Rplus_le_compat_l, (small_entries h w e); try easy].
  - unfold between. termwise a _. termwise b _. unfold e. rewrite !mult_IZR. lra.
  - intros a b. unfold e, scaled_tap, stored, memo. generalize (m a b * (left a * right b))%Z. intros n.
    pose proof (down_spec n _ Dropped). pose proof (b2z_range (loses n dropped)).
    assert (IZR n / two dropped * two dropped = IZR n) by (field; lra). nra.
Qed.

(** * The step *)

(** That W diag(worst) Wᵀ <= diag(room), for [worst] per unit and [room] per channel. *)
Definition require_room (factor_bits : Z) (g : grid) (worst room : nat -> Z) (hints : sealed) : result sealed :=
  let (h, w) := (channels (after g), channels (before g)) in
  require negb (circular (before g)) else "a spectral step takes no circular layout";
  require every h (fun a => 0 <? room a)%Z else "a spectral step leaves no room for the rounding of the weights";
  let dropped := Z.max 0 ((Z.log2 (zmax h room) + 1) / 2 + 2) in
  let inverses := memo h (fun a => Z.shiftl 1 (dropped + norm_bits) / Z.sqrt (room a) + 1)%Z in
  let roots := let top := highest (before g) worst in memo w (fun b => Z.sqrt_up (top b)) in
  do covered <- coverage g;
  let rounding := (Z.of_nat (length (weight_taps g)) * (Z.sqrt (Z.of_nat (h * w)) + 1))%Z in
  require_norm factor_bits (on g) h w
    (map (fun t => (fst t, scaled_tap h w inverses roots dropped (snd t))) (weight_taps g))
    (down covered (root_bits - norm_bits) - rounding) hints.

(** The scaled stencil has a norm of at most 1. *)
Lemma room_on_torus factor_bits g worst room hints rest : require_room factor_bits g worst room hints = Ok rest ->
  let (h, w) := (channels (after g), channels (before g)) in
  exists left : vector, (forall a, (a < h)%nat -> 0 < left a /\ 1 <= IZR (room a) * (left a * left a)) /\
    forall u v, periodic (roomy g) u -> periodic (roomy g) v ->
      2 * stencil_form (roomy g) h w (weight_taps g) (fun x a => left a * u x a)
            (fun x b => IZR (Z.sqrt_up (highest (before g) worst b)) * v x b)
      <= dot_on (roomy g) h u u + dot_on (roomy g) w v v.
Proof.
  unfold require_room. set (h := channels (after g)). set (w := channels (before g)). set (dropped := Z.max 0 _).
  assert (Dropped : (0 <= dropped)%Z) by apply Z.le_max_l. clearbody dropped.
  assert (Bits : (0 <= norm_bits)%Z) by easy.
  set (inverses := @memo Z h _). intros H. step H as _. step H as Room. rewrite every_true in Room.
  step H as covered (share & Share & Covered & Elsewhere)%coverage_sound.
  apply require_norm_sound in H as [Limit%IZR_lt Norm%Elsewhere]. clear Elsewhere.
  pose proof (two_pos _ Dropped). pose proof (two_pos _ Bits).
  exists (fun a => IZR (inverses a) / two dropped / two norm_bits). split.
  - intros a ?%Room%Z.ltb_lt. pose proof (Z.sqrt_spec (room a) ltac:(lia)) as [Low%IZR_le _].
    assert (Root : (0 < Z.sqrt (room a))%Z) by now apply Z.sqrt_pos.
    pose proof (Z.mul_succ_div_gt (Z.shiftl 1 (dropped + norm_bits)) _ Root) as Above%IZR_lt. apply IZR_lt in Root.
    change (Z.succ _) with (inverses a) in Above. rewrite shiftl_real, two_plus, mult_IZR in * by lia.
    set (x := _ / two norm_bits).
    replace (IZR (inverses a)) with (x * (two dropped * two norm_bits)) in Above by (unfold x; field; lra).
    assert (0 < two dropped * two norm_bits) by nra. assert (1 < IZR (Z.sqrt (room a)) * x) by nra.
    split; [nra|]. eapply Rle_trans; [|apply Rmult_le_compat_r, Low; nra]. nra.
  - intros u v U V. set (r := (Z.sqrt (Z.of_nat (h * w)) + 1)%Z) in *.
    assert (R : (0 < r /\ Z.of_nat h * Z.of_nat w <= r * r)%Z)
      by (pose proof (Z.sqrt_spec (Z.of_nat (h * w))); pose proof (Z.sqrt_nonneg (Z.of_nat (h * w))); cbv zeta in
      *; unfold r; lia).
    destruct R as [R%IZR_lt Large%IZR_le]. rewrite !mult_IZR, <- !INR_IZR_INZ in Large.
    apply (fun N => norm_on_torus _ _ _ _ _ u v N U V) in Norm.
    pose proof (scaled_form (roomy g) h w (weight_taps g) inverses
      (fun b => Z.sqrt_up (highest (before g) worst b)) _ _ u v Dropped R Large V) as Form.
    set (total := dot_on _ h u u + _) in *.
    assert (0 <= total) by (apply Rplus_le_le_0_compat; do 2 (apply sum_of_nonneg; intros); apply Rle_0_sqr).
    assert (Budget : IZR (down covered (root_bits - norm_bits) - Z.of_nat (length (weight_taps g)) * r) / share
                     + INR (length (weight_taps g)) * IZR r <= two norm_bits).
    { pose proof (down_le covered (root_bits - norm_bits) ltac:(easy)) as Down.
      pose proof (two_pos (root_bits - norm_bits) ltac:(easy)).
      change root_bits with (norm_bits + (root_bits - norm_bits))%Z in Covered. rewrite two_plus in Covered by easy.
      assert (IZR (down covered (root_bits - norm_bits)) <= share * two norm_bits) by nra.
      rewrite minus_IZR, mult_IZR, <- INR_IZR_INZ. pose proof (pos_INR (length (weight_taps g))).
      assert (0 <= INR (length (weight_taps g)) * IZR r) by nra. apply Rmult_le_reg_r with share; [easy|].
      field_simplify; nra.
      }
    apply Rmult_le_reg_l with (two norm_bits); [easy|]. eapply Rle_trans; [|apply Rmult_le_compat_r, Budget; easy].
    eapply Rle_trans; [|eapply Rle_trans; [apply Form|unfold memo, matrix in *; lra]]. right.
    unfold stencil_form, between.
    termwise t _. termwise x _. termwise a _. termwise b _. field. lra.
Qed.

Theorem room_bounds factor_bits height width rows g worst room hints rest (y v : vector) :
  describes height width rows g -> require_room factor_bits g worst room hints = Ok rest ->
  let root j := IZR (Z.sqrt_up (highest (before g) worst (channel (before g) j))) in
  2 * pairing height y (fun i => rdot (rows i) (fun j => root j * v j))
  <= weighed height (fun i => room (channel (after g) i)) y + pairing width v v.
Proof.
  intros [Before After Rows] H root. destruct (room_on_torus _ _ _ _ _ _ H) as (left & Left & Norm).
  step H as Straight%negb_true_iff. clear H. set (T := roomy g) in *.
  assert (Least : at_most (least_torus g) T = true)
    by (unfold T; rewrite roomy_sides; unfold at_most, both; cbn [x1 x2 x3]; lia).
  destruct (least_holds _ _ Least) as [HoldsAfter HoldsBefore].
  set (y' i := y i / left (channel (after g) i)). set (U := extended (after g) T y' (fun _ => 0)).
  set (V := extended (before g) T v (fun _ => 0)).
  specialize (Norm U V (extended_periodic _ _ _ _) (extended_periodic _ _ _ _)).
  eapply Rle_trans; [|eapply Rle_trans; [apply Norm|apply Rplus_le_compat]].
  - right. f_equal. rewrite stencil_form_applied. set (image := applied _ _ _).
    transitivity (dot_on T (channels (after g)) (fun x a => left a * image x a) U);
      [|unfold dot_on; clearbody image; termwise x _; termwise a _; lra].
    unfold U. rewrite (dot_extended height), sum_of_seq by easy. apply sum_ext. intros i I.
    rewrite <- (Rows T (fun x b => IZR (Z.sqrt_up (highest (before g) worst b)) * V x b)); try easy.
    + fold image. unfold at_units, y'. field. now apply Rgt_not_eq, Left, After.
    + intros x m. unfold V. now rewrite extended_periodic.
    + congruence.
    + intros j J. now rewrite <- (extended_at width _ Before T HoldsBefore v (fun _ => 0) j J).
    + intros b _ _. split; [easy|]. intros x E. unfold V, extended. rewrite E. lra.
  - unfold U. rewrite (dot_extended height), sum_of_seq by easy. apply sum_le. intros i I.
    rewrite (extended_at height) by easy. destruct (Left (channel (after g) i)) as [Pos Large]; [now apply After|].
    replace (y i) with (y' i * left (channel (after g) i)) by (unfold y'; field; lra).
    pose proof (Rle_0_sqr (y' i)). unfold Rsqr in *. nra.
  - unfold V. rewrite (dot_extended width), sum_of_seq by easy. apply sum_le. intros j J.
    rewrite (extended_at width) by easy. lra.
Qed.

(** [entries] is the next form, per channel. *)
Definition spectral_step (b factor_bits : Z) (l : link) (g : grid) (d entries : nat -> Z) (shift : Z) :
  sealed -> result sealed :=
  let charged := highest (after g) (charge b l (Diagonal d)) in
  require_room factor_bits g (steep l (Diagonal d))
    (memo (channels (after g)) (fun a => Z.shiftl (entries a) shift - charged a)%Z).

Theorem spectral_dominated b factor_bits l g d entries shift hints rest :
  fits (rows l) (columns l) (map_row l) -> describes (rows l) (columns l) (weights l) g -> (0 <= shift)%Z ->
  spectral_step b factor_bits l g d entries shift hints = Ok rest ->
  dominated b l (Diagonal d) shift (Diagonal (fun i => entries (channel (after g) i))).
Proof.
  intros Fits Describes Shift H. split; [intros i j _ _; apply diagonal_symmetric|]. intros slopes y A.
  eapply Rle_trans; [apply Rplus_le_compat_r, steepest_worst, A|]. cbn [matrix_of]. rewrite quadratic_diagonal.
  set (u := pulled _ _ y). set (worst := steep l (Diagonal d)). unfold spectral_step in H. fold worst in H.
  set (root j := Z.sqrt_up (highest (before g) worst (channel (before g) j))). set (v j := IZR (root j) * u j).
  pose proof (room_bounds _ _ _ _ _ _ _ _ _ (fun i => if live l i then y i else 0) v Describes H) as Bound.
  cbv zeta in Bound.
  destruct Describes as [Before After _]. step H as _. step H as Room. clear H. rewrite every_true in Room.
  replace (pairing (rows l) _ _) with (pairing (columns l) v v) in Bound.
  2: { transitivity (pairing (rows l) y (fun i => rdot (map_row l i) (fun j => IZR (root j) * v j))).
       - rewrite (pairing_pulled _ _ _ _ _ Fits). apply pairing_ext. intros. fold u. unfold v. lra.
       - apply pairing_ext. intros. unfold map_row. destruct live; [easy|simpl; lra]. }
  assert (weighed (columns l) worst u <= pairing (columns l) v v).
  { apply sum_le. intros j J%(highest_above _ _ Before worst). assert (worst j <= root j * root j)%Z as Root%IZR_le.
    { apply le_IZR. rewrite mult_IZR. eapply Rle_trans; [apply IZR_le, J|apply Lengths.root_above]. }
    rewrite mult_IZR in Root. pose proof (Rle_0_sqr (u j)). unfold v, Rsqr in *. nra. }
  set (left := weighed (rows l) _ _) in Bound.
  enough (left + weighed (rows l) (charge b l (Diagonal d)) y
    <= two shift * weighed (rows l) (fun i => entries (channel (after g) i)) y) by lra.
  unfold left, weighed. one_sum. apply sum_le. intros i I.
  pose proof (IZR_le _ _ (highest_above _ _ After (charge b l (Diagonal d)) i I)) as Charge.
  apply After in I as [I%Room%Z.ltb_lt%IZR_lt _]. unfold memo in I |- *. rewrite minus_IZR, shiftl_real in * by easy.
  pose proof (Rle_0_sqr (y i)). unfold Rsqr in *. destruct live; nra.
Qed.
