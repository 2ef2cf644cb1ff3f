(** A trigonometric polynomial is not much larger anywhere than on a grid that is fine enough.

    Fejér's kernel gives the Bernstein-Szegő inequality, which says that near its maximum M a polynomial of
    degree D falls no faster than M cos (D t). *)

From Lip Require Export Frequencies.Fourier.

(** A combination of cos and sin. *)
Definition harmonic (f : R -> R) : Prop := forall a b, f (a + b) = f a * cos b + f (a + PI / 2) * sin b.

Lemma harmonic_parts f a : harmonic f -> f a = f 0 * cos a + f (PI / 2) * sin a.
Proof. intros H. specialize (H 0 a). now rewrite !Rplus_0_l in H. Qed.

Lemma turned_harmonic h w m p q : harmonic (fun angle => turned h w m angle p q).
Proof. intros x y. unfold turned. termwise a _. termwise b _. rewrite !cos_plus, !sin_plus, cos_PI2, sin_PI2. lra. Qed.

Lemma harmonic_roots f n z phase : harmonic f -> (0 < n)%nat ->
  \sum_(r < n) f (phase + 2 * PI * (INR r * IZR z / INR n)) = if (z mod Z.of_nat n =? 0)%Z then INR n * f phase else 0.
Proof.
  intros H N. assert (E : forall a, \sum_(r < n) cos (a + 2 * PI * (INR r * IZR z / INR n))
                                    = if (z mod Z.of_nat n =? 0)%Z then INR n * cos a else 0).
  { intros. rewrite INR_IZR_INZ, <- roots_sum by lia. unfold counting. rewrite Nat2Z.id, sum_of_map.
    termwise r _. now rewrite INR_IZR_INZ. }
  transitivity (f phase * (\sum_(r < n) cos (0 + 2 * PI * (INR r * IZR z / INR n)))
                - f (phase + PI / 2) * (\sum_(r < n) cos (PI / 2 + 2 * PI * (INR r * IZR z / INR n)))).
  - termwise r _. rewrite (H phase (2 * _ * _)), !cos_plus, cos_0, sin_0, cos_PI2, sin_PI2. lra.
  - rewrite !E, cos_0, cos_PI2. destruct Z.eqb; lra.
Qed.

Definition fejer (n : nat) (x : R) : R := (\sum_(j < n) cos (INR j * x))² + (\sum_(j < n) sin (INR j * x))².

Lemma fejer_times n x f a : harmonic f -> fejer n x * f a = \sum_(j < n) \sum_(l < n) f (a + (INR j - INR l) * x).
Proof.
  intros H. unfold fejer, Rsqr. set (c := \sum_(j < n) cos _). set (s := \sum_(j < n) sin _).
  transitivity (\sum_(j < n) ((cos (INR j * x) * c + sin (INR j * x) * s) * f a
                              + (sin (INR j * x) * c - cos (INR j * x) * s) * f (a + PI / 2))).
  - rewrite sum_of_plus, !sum_of_times, sum_of_plus, sum_of_less, !sum_of_times. fold c s. lra.
  - termwise j _. unfold c, s. termwise l _. rewrite (H a (_ * x)), (Rmult_minus_distr_r x), cos_minus, sin_minus. lra.
Qed.

Lemma fejer_sum n m start f a : harmonic f -> (0 < n)%nat -> (m <= n)%nat ->
  \sum_(r < n) fejer n (start + 2 * PI * (INR r / INR n)) * f (a + INR m * (start + 2 * PI * (INR r / INR n)))
  = INR n * ((INR n - INR m) * f a + INR m * f (a + INR n * start)).
Proof.
  intros H N M. transitivity (\sum_(j < n) INR n * f (if (m + j <? n)%nat then a else a + INR n * start)).
  - setoid_rewrite (fun x a => fejer_times n x f a H). rewrite sum_of_swap. termwise j J%in_below. rewrite sum_of_swap.
    set (z l := (Z.of_nat m + Z.of_nat j - Z.of_nat l)%Z).
    transitivity (\sum_(l < n) if (z l mod Z.of_nat n =? 0)%Z then INR n * f (a + IZR (z l) * start) else 0).
    { termwise l _. rewrite <- harmonic_roots by easy. termwise r _. f_equal. unfold z.
      rewrite minus_IZR, plus_IZR, <- !INR_IZR_INZ. lra. }
    assert (Hit : forall l, (l < n)%nat -> (z l mod Z.of_nat n = 0)%Z -> (z l = 0 \/ z l = Z.of_nat n)%Z).
    { intros l L [q Q]%Z.mod_divide; [|lia]. assert (q = 0 \/ q = 1)%Z by (unfold z in Q; nia). nia. }
    destruct (Nat.ltb_spec (m + j) n); [rewrite (sum_of_single _ (m + j))|rewrite (sum_of_single _ (m + j - n))];
      try lia.
    2, 4: intros l L ?; destruct (Z.eqb_spec (z l mod Z.of_nat n) 0) as [?%Hit|]; unfold z in *; easy || lia.
    + replace (z _) with 0%Z by (unfold z; lia). rewrite Zmod_0_l. simpl. do 2 f_equal. lra.
    + replace (z _) with (Z.of_nat n) by (unfold z; lia). now rewrite Z_mod_same_full, <- INR_IZR_INZ.
  - rewrite sum_of_scale. f_equal. replace (seq 0 n) with (seq 0 (n - m + m)) by (f_equal; lia).
    rewrite sum_of_split, (sum_of_eq _ (fun _ => f a)), (sum_of_eq _ (fun _ => f (a + INR n * start)) (seq 0 m)).
    + now rewrite !sum_of_const, !seq_length, minus_INR.
    + intros j _. destruct (Nat.ltb_spec (m + (n - m + j)) n); easy || lia.
    + intros j ?%in_below. destruct (Nat.ltb_spec (m + j) n); easy || lia.
Qed.

Section Polynomial.
  Context {A : Type} (terms : list A) (g : A -> R -> R) (k : A -> Z) (phase : A -> R) (D : nat) (M : R).

  Definition wave (x : R) : R := \sum_(t <- terms) g t (phase t + IZR (k t) * x).
  Definition wave_slope (x : R) : R := \sum_(t <- terms) IZR (k t) * g t (phase t + IZR (k t) * x + PI / 2).

  Hypotheses (Harmonic : forall t, harmonic (g t)) (Degree : forall t, In t terms -> (Z.abs (k t) <= Z.of_nat D)%Z).
  Hypotheses (Positive : (0 < D)%nat) (Bound : forall x, Rabs (wave x) <= M).

  Lemma szego x a : INR D * wave x * cos a + wave_slope x * sin a <= INR D * M.
  Proof.
    pose proof (lt_0_INR _ Positive). set (n := (D + D)%nat).
    assert (N : INR n = 2 * INR D) by (unfold n; rewrite plus_INR; lra).
    set (node r := a / INR D + 2 * PI * (INR r / INR n)). apply Rmult_le_reg_l with (2 * INR n); [lra|].
    apply Rle_trans with (\sum_(r < n) fejer n (node r) * (cos (INR r * PI) * wave (x + node r))).
    - right. transitivity (\sum_(t <- terms) \sum_(r < n) fejer n (node r)
                             * g t (phase t + IZR (k t) * x + - a + INR (Z.to_nat (k t + Z.of_nat D)) * node r)).
      + unfold wave, wave_slope. termwise t ?%Degree. unfold node. rewrite fejer_sum by (easy || lia).
        set (b := phase t + _). replace (b + - a + _) with (b + a) by (rewrite N; field; lra).
        rewrite (Harmonic t b a), (Harmonic t b (- a)), cos_neg, sin_neg, (INR_IZR_INZ (Z.to_nat _)), Z2Nat.id by lia.
        rewrite plus_IZR, <- INR_IZR_INZ, N. lra.
      + rewrite sum_of_swap. termwise r _. unfold wave. termwise t ?%Degree. f_equal.
        replace (_ + _ * node r) with (phase t + IZR (k t) * (x + node r) + INR r * PI).
        * rewrite (Harmonic t _ (_ * PI)), sin_eq_0_1; [lra|]. rewrite INR_IZR_INZ. eauto.
        * rewrite (INR_IZR_INZ (Z.to_nat _)), Z2Nat.id, plus_IZR, <- INR_IZR_INZ by lia. unfold node. rewrite N. field.
          lra.
    - apply Rle_trans with (\sum_(r < n) fejer n (node r) * cos (0 + INR 0 * node r) * M).
      + termwise r _. change (INR 0) with 0. rewrite Rmult_0_l, Rplus_0_l, cos_0, Rmult_1_r.
        apply Rmult_le_compat_l; [apply Rplus_le_le_0_compat; apply Rle_0_sqr|].
        pose proof (COS_bound (INR r * PI)). pose proof (Bound (x + node r)) as ?%abs_le. nra.
      + unfold node. rewrite sum_of_times, fejer_sum, cos_0; try lia; [change (INR 0) with 0; rewrite N; lra|].
        intros u v. rewrite !cos_plus, cos_PI2, sin_PI2. lra.
  Qed.

  Lemma harmonic_slope f a c x : harmonic f -> derivable_pt_lim (fun x => f (a + c * x)) x (c * f (a + c * x + PI / 2)).
  Proof.
    intros H. rewrite Rmult_comm. apply (derivable_pt_lim_comp (fun x => a + c * x) f).
    - replace c with (0 + c * 1) at 1 by lra. apply derivable_pt_lim_plus; [apply derivable_pt_lim_const|].
      apply (derivable_pt_lim_scal id), derivable_pt_lim_id.
    - generalize (a + c * x). intros y. replace (f (y + PI / 2)) with (f 0 * - sin y + f (PI / 2) * cos y)
        by (rewrite (harmonic_parts f (y + _) H), cos_plus, sin_plus, cos_PI2, sin_PI2; lra).
      replace f with (fun y => f 0 * cos y + f (PI / 2) * sin y) at 1
        by (extensionality z; now rewrite <- harmonic_parts).
      apply derivable_pt_lim_plus; apply derivable_pt_lim_scal; [apply derivable_pt_lim_cos|apply derivable_pt_lim_sin].
  Qed.

  Lemma wave_derivative x : derivable_pt_lim wave x (wave_slope x).
  Proof using Harmonic.
    clear - Harmonic. unfold wave, wave_slope. induction terms; [apply derivable_pt_lim_const|].
    apply derivable_pt_lim_plus; [now apply harmonic_slope|easy].
  Qed.

  (** The quotient (wave - M cos) / sin does not fall. *)
  Lemma descent start x : 0 < start -> 0 <= x -> start + INR D * x < PI ->
    M * cos start <= wave 0 -> M * cos (start + INR D * x) <= wave x.
  Proof.
    intros Start [X| <-] End First; [|now rewrite Rmult_0_r, Rplus_0_r]. pose proof (lt_0_INR _ Positive).
    set (a y := start + INR D * y).
    assert (Sine : forall y, 0 <= y <= x -> 0 < sin (a y)) by (intros; apply sin_gt_0; unfold a; nra).
    edestruct (MVT_cor2 (fun y => (wave y - M * cos (a y)) / sin (a y))) with (a := 0) (b := x)
      (f' := fun y => ((wave_slope y - M * (INR D * cos (a y + PI / 2))) * sin (a y)
                       - INR D * sin (a y + PI / 2) * (wave y - M * cos (a y))) / (sin (a y))²) as (y & E & Y);
                           [easy| |].
    - intros y ?%Sine. apply (derivable_pt_lim_div (fun y => wave y - M * cos (a y)) (fun y => sin (a y))); [| |lra].
      + apply derivable_pt_lim_minus; [apply wave_derivative|]. apply (derivable_pt_lim_scal (fun y => cos (a y))).
        apply harmonic_slope. intros u v. rewrite !cos_plus, cos_PI2, sin_PI2. lra.
      + apply harmonic_slope. intros u v. rewrite !sin_plus, cos_PI2, sin_PI2. lra.
    - pose proof (szego y (- a y)) as S. rewrite cos_neg, sin_neg in S. pose proof (sin2_cos2 (a y)) as One.
      rewrite (cos_plus (a y)), (sin_plus (a y)), cos_PI2, sin_PI2 in E. apply (f_equal (Rmult (INR D * M))) in One.
      assert (Quotient : forall p q, 0 <= p -> 0 < q -> 0 <= p / q) by (intros; now apply Rle_mult_inv_pos).
      assert (0 <= (wave 0 - M * cos (a 0)) / sin (a 0)).
      { apply Quotient; [|apply Sine; lra]. unfold a. rewrite Rmult_0_r, Rplus_0_r. lra. }
      match type of E with _ = ?slope * _ => assert (0 <= slope) end.
      { apply Quotient; [unfold Rsqr in One; lra|]. apply Rlt_0_sqr, Rgt_not_eq, Sine. lra. }
      assert (Last : 0 <= (wave x - M * cos (a x)) / sin (a x)) by nra. specialize (Sine x ltac:(lra)).
      apply (Rmult_le_compat_r (sin (a x))) in Last; [|lra]. field_simplify in Last; fold (a x); lra.
  Qed.
End Polynomial.

(** * From the frequencies of one period to all *)

Section Sampling.
  Context {A : Type} (terms : list A) (offset : A -> Z).

  (** A bound at the frequencies of the period n, divided by [share], is one at those of the period n'. *)
  Definition covers (n n' : Z) (share : R) : Prop :=
    forall (g : A -> R -> R) (phase : A -> R) bound, (forall t, harmonic (g t)) ->
      let value n k turn := \sum_(t <- terms) g t (phase t + 2 * PI * (IZR k * IZR (offset t) / IZR n) + turn) in
      (forall k turn, value n k turn <= bound) -> forall k turn, value n' k turn <= bound / share.

  Lemma covers_itself n : covers n n 1.
  Proof. intros g phase bound _ value H k turn. specialize (H k turn). lra. Qed.

  Lemma covers_constant n n' low : (forall t, In t terms -> offset t = low) -> covers n n' 1.
  Proof.
    intros Same g phase bound _ value H k turn. specialize (H 0%Z (turn + 2 * PI * (IZR k * IZR low / IZR n'))).
    replace (bound / 1) with bound by lra. eapply Rle_trans; [|apply H]. unfold value. termwise t ->%Same. right.
    f_equal. lra.
  Qed.

  Theorem covers_all n n' low D share : (forall t, In t terms -> low <= offset t <= low + D)%Z -> (0 < D < n)%Z ->
    0 < share < cos (PI * IZR D / IZR (2 * n)) -> covers n n' share.
  Proof.
    intros Span [D0 Dn] Share g phase bound Harmonic value Grid. pose proof PI_RGT_0.
    set (f x turn := \sum_(t <- terms) g t (phase t + x * IZR (offset t) + turn)).
    assert (Value : forall n k turn, value n k turn = f (2 * PI * (IZR k / IZR n)) turn)
      by (intros; unfold value, f; termwise t _; f_equal; lra).
    assert (Opposite : forall x turn, f x (turn + PI) = - f x turn).
    { intros. unfold f. termwise t _. rewrite <- Rplus_assoc, (Harmonic t _ PI), cos_PI, sin_PI. lra. }
    destruct (completeness (fun y => exists x turn, y = f x turn)) as (M & Upper & Least); [|exists (f 0 0); eauto|].
    { exists (\sum_(t <- terms) (Rabs (g t 0) + Rabs (g t (PI / 2)))). intros ? (x & turn & ->). unfold f. termwise t _.
      set (a := _ + turn). rewrite (harmonic_parts _ a) by easy. pose proof (COS_bound a). pose proof (SIN_bound a).
      clear - H0 H1. cases; nra. }
    assert (Below : forall x turn, f x turn <= M) by (intros; apply Upper; eauto).
    assert (Sign : 0 <= bound)
      by (pose proof (Grid 0%Z 0) as P; pose proof (Grid 0%Z (0 + PI)) as Q; rewrite Value, ?Opposite in *; lra).
    enough (M * share <= bound).
    { intros k turn. rewrite Value. eapply Rle_trans; [apply Below|]. apply Rmult_le_reg_r with share; [easy|].
      field_simplify; lra. }
    apply Rnot_lt_le. intros Large. assert (M0 : 0 < M) by nra.
    pose proof (IZR_lt _ _ D0) as D0'. pose proof (IZR_lt _ _ Dn) as Dn'. set (reach := PI / (2 * IZR n)).
    assert (Reach : reach * (2 * IZR n) = PI) by (unfold reach; field; lra). assert (0 < reach) by nra.
    replace (PI * _ / _) with (IZR D * reach) in Share by (unfold reach; rewrite mult_IZR; field; lra).
    pose proof (COS_bound (IZR D * reach)). pose proof (cos_acos share ltac:(lra)) as Cos.
    pose proof (acos_bound_lt share ltac:(lra)) as Range. set (start := acos share - IZR D * reach).
    assert (Start : 0 < start) by (apply Rgt_minus, cos_decreasing_0; nra).
    assert (cos start < 1) by (rewrite <- cos_0; apply cos_decreasing_1; unfold start in *; nra).
    enough (M <= M * cos start) by nra. apply Least. intros ? (x & turn & ->). apply Rnot_lt_le. intros High.
    set (k := Rdefinitions.up (x / (4 * reach) - 1 / 2)). set (y := (2 * PI * (IZR k / IZR n) - x) / 2).
    assert (Y : Rabs y <= reach).
    { destruct (archimed (x / (4 * reach) - 1 / 2)) as [P Q]. fold k in P, Q.
      replace y with (2 * reach * (IZR k - x / (4 * reach))) by (unfold y, reach; field; lra). apply abs_le. nra. }
    assert (exists sign, (sign = 1 \/ sign = -1)%Z /\ y = IZR sign * Rabs y) as (sign & Unit & Signed)
      by (clear; cases; [exists (-1)%Z|exists 1%Z]; split; auto; lra).
    set (degree t := (sign * (2 * (offset t - low) - D))%Z). set (at_x t := phase t + x * IZR (offset t) + turn).
    assert (Wave : forall z, wave terms g degree at_x z
                             = f (x + 2 * IZR sign * z) (turn - IZR sign * z * (2 * IZR low + IZR D))).
    { intros. unfold wave, f. termwise t _. f_equal. unfold at_x, degree. autorewrite with real. lra. }
    assert (Count : INR (Z.to_nat D) = IZR D) by (rewrite INR_IZR_INZ; f_equal; lia). pose proof (Rabs_pos y).
    assert (Falls : M * cos (start + INR (Z.to_nat D) * Rabs y) <= wave terms g degree at_x (Rabs y)).
    { apply descent; try easy; rewrite ?Count; [intros t ?%Span; unfold degree; lia|lia| |unfold start; nra|].
      - intros z. rewrite Wave. apply abs_le. split; [|apply Below]. apply Ropp_le_cancel.
        rewrite <- Opposite, Ropp_involutive. apply Below.
      - rewrite Wave. apply Rle_trans with (f x turn); [lra|]. right. f_equal; lra. }
    rewrite Wave, Count in Falls.
    replace (x + _) with (2 * PI * (IZR k / IZR n)) in Falls by (unfold y in Signed at 1; lra).
    rewrite <- Value in Falls. apply (fun P => Rle_trans _ _ _ P (Grid _ _)) in Falls.
    assert (cos (acos share) <= cos (start + IZR D * Rabs y)) by (apply cos_decr_1; unfold start in *; nra). nra.
  Qed.
End Sampling.

Lemma covers_map {A B} (f : A -> B) terms offset n n' share :
  covers terms (fun t => offset (f t)) n n' share -> covers (map f terms) offset n n' share.
Proof.
  intros H g phase bound Harmonic value Grid k turn. unfold value in *. rewrite sum_of_map.
  apply (H (fun t => g (f t)) (fun t => phase (f t))); [easy|]. intros j a. specialize (Grid j a).
  now rewrite sum_of_map in Grid.
Qed.
