(** Intervals, and lines above convex functions on them: `Span` and `Chords` of gradient.py.

    Real vectors are taken in the units of the integers here, so an interval holds a number without any factor. *)

From Lip Require Export Base.Selection.

Record span := { bottom : nat -> Z; top : nat -> Z }.

(** In v, the line (tilt · v) / 2^bits + lift. *)
Record line := { tilt : nat -> Z; lift : nat -> Z }.

(** Lines above h and above -h, and a bound on the sum of |v|. *)
Record chords := { over : line; under : line; reach : Z }.

Definition applied (n : nat) (c : nat -> Z) (v : vector) : R := sum n (fun i => IZR (c i) * v i).
Definition mass (n : nat) (v : vector) : R := sum n (fun i => Rabs (v i)).

Section Lines.
  Local Open Scope Z_scope.
  Variables (bits : Z) (n : nat).

  Definition extreme (S : span) (i : nat) : Z := Z.max (top S i) (- bottom S i).
  Definition largest_product (S : span) (i : nat) (c : Z) : Z := Z.max (bottom S i * c) (top S i * c).
  Definition span_at (S : span) (place : nat -> nat) : span :=
    {| bottom q := bottom S (place q); top q := top S (place q) |}.

  (** Above a convex function of g = v + rest, which is at most [f i] at both ends of g, with twice the bits. *)
  Definition chord (f : nat -> Z -> Z) (g rest : span) : line :=
    let left := memo n (fun i => f i (bottom g i)) in
    let right := memo n (fun i => f i (top g i)) in
    let c := memo n (fun i => (right i - left i) / Z.max (top g i - bottom g i) 1) in
    {| tilt := c;
       lift := memo n (fun i => up (Z.max (left i - c i * bottom g i) (right i - c i * top g i)
                                    + largest_product rest i (c i)) bits) |}.

  Definition reach_of (g rest : span) : Z := zsum n (fun i => extreme g i + extreme rest i).

  (** For h = slope · g. *)
  Definition chords_of (slopes g rest : span) : chords :=
    {| over := chord (largest_product slopes) g rest;
       under := chord (fun i x => largest_product slopes i (- x)) g rest;
       reach := reach_of g rest |}.

  Definition sloped_span (slopes g : span) : span :=
    let most i a b := up (Z.max (largest_product slopes i a) (largest_product slopes i b)) bits in
    {| bottom := memo n (fun i => - most i (- bottom g i) (- top g i));
       top := memo n (fun i => most i (bottom g i) (top g i)) |}.

  Definition side (C : chords) (w : Z) : line := if 0 <? w then over C else under C.

  (** w·h is at most [tilted]·v + [lifted]. *)
  Definition tilted (C : chords) (w : nat -> Z) : nat -> Z :=
    memo n (fun i => let c := w i in if c =? 0 then 0 else down (Z.abs c * tilt (side C c) i) bits).

  Definition lifted (C : chords) (w : nat -> Z) : Z :=
    zsum n (fun i => let c := w i in if c =? 0 then 0 else Z.abs c * lift (side C c) i) + reach C.

  (** Narrow g = v + rest at the [wanted] entries. [above j sign] bounds sign · v_j, with twice the bits. *)
  Definition narrowed_by (wanted : nat -> bool) (g rest : span) (above : nat -> Z -> Z) : span :=
    let ends := parallel n (fun j =>
      if wanted j
      then (Z.max (bottom g j) (bottom rest j - up (above j (-1)) bits),
            Z.min (top g j) (top rest j + up (above j 1) bits))
      else (bottom g j, top g j)) in
    {| bottom := zvector n (fun j => fst (ends j)); top := zvector n (fun j => snd (ends j)) |}.
End Lines.

Definition inside (n : nat) (S : span) (v : vector) : Prop :=
  forall i, (i < n)%nat -> IZR (bottom S i) <= v i <= IZR (top S i).

Lemma applied_zvector n c v : applied n (zvector n c) v = applied n c v.
Proof. apply sum_ext. intros. now rewrite zvector_entry. Qed.

Lemma applied_matvec n A (rows : nat -> nat -> Z) i v w : (forall j, w j = applied n (fun k => rows k j) v) ->
  applied n (fun k => matvec A (rows k) i) v = rdot (A i) w.
Proof.
  intros W. unfold matvec, applied in *. induction (A i) as [|[j c] r IH]; simpl; [apply sum_zero; intros; lra|].
  rewrite <- IH, W. one_sum. apply sum_ext. intros. autorewrite with real. lra.
Qed.

Definition small (n : nat) (symbols : vector) : Prop := forall k, (k < n)%nat -> Rabs (symbols k) <= 1.

Lemma small_mass n symbols : small n symbols -> mass n symbols <= IZR (Z.of_nat n).
Proof. intros S. rewrite <- INR_IZR_INZ, <- Rmult_1_r, <- sum_const. now apply sum_le. Qed.

Lemma small_applied n c symbols : small n symbols -> Rabs (applied n c symbols) <= IZR (zsum n (fun k => Z.abs (c k))).
Proof.
  intros S. rewrite zsum_real. apply sum_abs_le. intros k K. rewrite abs_IZR, <- Rmult_1_r.
  apply abs_mul_le; auto using Rle_refl.
Qed.

Lemma inside_at n m S place v : inside n S v -> (forall q, (q < m)%nat -> (place q < n)%nat) ->
  inside m (span_at S place) (fun q => v (place q)).
Proof. intros I H q Q. now apply I, H. Qed.

Lemma extreme_bounds n S v i : inside n S v -> (i < n)%nat -> Rabs (v i) <= IZR (extreme S i).
Proof. intros I ?%I. unfold extreme. autorewrite with real. cases; lra. Qed.

Lemma mass_bounds n S v : inside n S v -> mass n v <= IZR (zsum n (extreme S)).
Proof. intros. rewrite zsum_real. apply sum_le. intros. now apply (extreme_bounds n). Qed.

Lemma linear_at_ends c l x h : l <= x <= h -> x * c <= Rmax (l * c) (h * c).
Proof. intros. destruct (Rle_dec 0 c); [eapply Rle_trans; [|apply Rmax_r]|eapply Rle_trans; [|apply Rmax_l]]; nra. Qed.

Lemma product_bounds n S v i c : inside n S v -> (i < n)%nat -> v i * IZR c <= IZR (largest_product S i c).
Proof. intros I ?%I. unfold largest_product. autorewrite with real. now apply linear_at_ends. Qed.

Lemma reach_bounds n g rest x v : inside n g x -> inside n rest (fun i => x i - v i) ->
  mass n v <= IZR (reach_of n g rest).
Proof.
  intros G R. unfold reach_of. rewrite zsum_real. apply sum_le. intros i I. rewrite plus_IZR.
  generalize (extreme_bounds _ _ _ i G I) (extreme_bounds _ _ _ i R I). cases; lra.
Qed.

Lemma ceiling_ge a d : (0 < d)%Z -> IZR a <= IZR (- (- a / d)) * IZR d.
Proof. intros D. rewrite <- mult_IZR. apply IZR_le. pose proof (Z.mul_div_le (- a) d D). lia. Qed.

Section Sound.
  Variable bits : Z.
  Hypothesis Bits : (0 <= bits)%Z.
  Local Notation u := (two bits).
  Let Positive := two_pos _ Bits.

  Lemma down_near x : 0 <= IZR x - IZR (down x bits) * u <= u.
  Proof. pose proof (down_spec x _ Bits). pose proof (b2z_range (loses x bits)). nra. Qed.

  (** Rounding the coefficients costs at most the sum of the magnitudes that they multiply. *)
  Lemma rounded_form n c v : Rabs (applied n c v - applied n (fun i => down (c i) bits) v * u) <= mass n v * u.
  Proof.
    unfold applied, mass. one_sum. apply sum_abs_le. intros i _. pose proof (down_near (c i)).
    replace (_ - _) with (v i * (IZR (c i) - IZR (down (c i) bits) * u)) by lra.
    apply abs_mul_le; [lra|apply abs_le; lra].
  Qed.

  Lemma rounded_terms n c symbols : small n symbols ->
    Rabs (applied n c symbols - applied n (fun k => down (c k) bits) symbols * u) <= IZR (Z.of_nat n) * u.
  Proof. intros ?%small_mass. eapply Rle_trans; [now apply rounded_form|nra]. Qed.

  Lemma narrowed_by_inside n wanted g rest above x v : inside n g x -> inside n rest (fun j => x j - v j) ->
    (forall j sign, (j < n)%nat -> IZR sign * v j * u <= IZR (above j sign)) ->
    inside n (narrowed_by bits n wanted g rest above) x.
  Proof.
    intros G R Above j J. specialize (G j J). specialize (R j J). unfold narrowed_by, parallel. cbn [bottom top].
    rewrite !zvector_entry by easy. destruct (wanted j); [|easy]. cbn [fst snd]. autorewrite with real.
    pose proof (fun sign => Rle_trans _ _ _ (Above j sign J) (up_ge _ _ Bits)) as B.
    split; [apply Rmax_lub; [|specialize (B (-1)%Z)]|apply Rmin_glb; [|specialize (B 1%Z)]]; nra.
  Qed.

  Definition height (L : line) (v : vector) (i : nat) : R := IZR (tilt L i) * v i + IZR (lift L i) * u.

  (** A convex function is at each point the value of an affine function below it. *)
  Lemma chord_above n f g rest x v i a c : inside n g x -> inside n rest (fun i => x i - v i) -> (i < n)%nat ->
    (forall e, a * IZR e + c <= IZR (f i e)) -> a * x i + c <= height (chord bits n f g rest) v i.
  Proof.
    intros G R I F. unfold height, chord, memo. cbn [tilt lift]. set (t := (_ / _)%Z).
    eapply Rle_trans; [|now apply Rplus_le_compat_l, up_ge]. autorewrite with real.
    pose proof (product_bounds _ _ _ i t R I) as B. cbv beta in B.
    generalize (linear_at_ends (a - IZR t) _ _ _ (G i I)) (F (bottom g i)) (F (top g i)). cases; lra.
  Qed.

  Definition holds_between (n : nat) (C : chords) (h v : vector) : Prop :=
    mass n v <= IZR (reach C) /\
    forall i, (i < n)%nat -> h i * u <= height (over C) v i /\ - h i * u <= height (under C) v i.

  Lemma chords_hold n slopes g rest s x v : inside n slopes (fun i => s i * u) -> inside n g x ->
    inside n rest (fun i => x i - v i) -> holds_between n (chords_of bits n slopes g rest) (fun i => s i * x i) v.
  Proof.
    intros S G R. split; [now apply (reach_bounds _ _ _ x)|]. intros i I.
    pose proof (fun c => product_bounds _ _ _ i c S I) as B. cbv beta in B. split.
    - eapply Rle_trans; [|apply (chord_above n _ g rest x v i (s i * u) 0); auto; intros e; generalize (B e)]; lra.
    - eapply Rle_trans; [|apply (chord_above n _ g rest x v i (- s i * u) 0); auto; intros e; generalize (B (- e)%Z)];
        rewrite ?opp_IZR; lra.
  Qed.

  Lemma sloped_inside n slopes g s x : inside n slopes (fun i => s i * u) -> inside n g x ->
    inside n (sloped_span bits n slopes g) (fun i => s i * x i).
  Proof.
    intros S G i I. pose proof (fun c => product_bounds _ _ _ i c S I) as B. cbv beta in B.
    assert (M : forall a b y, IZR a <= y <= IZR b ->
      s i * y <= IZR (up (Z.max (largest_product slopes i a) (largest_product slopes i b)) bits)).
    { intros a b y Y. apply Rmult_le_reg_r with u; [easy|]. eapply Rle_trans; [|now apply up_ge]. rewrite max_IZR.
      generalize (linear_at_ends (s i * u) _ _ _ Y) (B a) (B b). cases; lra. }
    specialize (G i I). cbn. unfold memo. split; [|now apply M]. rewrite opp_IZR, Z.max_comm.
    specialize (M (- top g i)%Z (- bottom g i)%Z (- x i)). rewrite !opp_IZR in M. lra.
  Qed.

  (** Each weight takes the line on its side. *)
  Definition heights (n : nat) (C : chords) (w : nat -> Z) (v : vector) : R :=
    sum n (fun i => Rabs (IZR (w i)) * height (side C (w i)) v i).

  Lemma heights_bound n C w v : mass n v <= IZR (reach C) ->
    heights n C w v <= (applied n (tilted bits n C w) v + IZR (lifted n C w)) * u.
  Proof.
    intros M. unfold lifted. rewrite plus_IZR, zsum_real.
    eapply Rle_trans; [|apply Rmult_le_compat_r, Rplus_le_compat_l, Rplus_le_compat_l, M; lra].
    unfold heights, applied, mass. one_sum. apply sum_le. intros i _. unfold tilted, memo, height.
    pose proof (Rabs_pos (v i)). destruct (Z.eqb_spec (w i) 0) as [->|_]; [rewrite Rabs_R0; nra|].
    pose proof (down_near (Z.abs (w i) * tilt (side C (w i)) i)) as D. autorewrite with real in *.
    revert D. generalize (Rabs (IZR (w i))). intros a D. clear H. cases; nra.
  Qed.

  Lemma side_bounds C w (f : line -> R) y : y <= f (over C) -> - y <= f (under C) ->
    IZR w * y <= Rabs (IZR w) * f (side C w).
  Proof.
    intros. unfold side.
    destruct (Z.ltb_spec 0 w) as [?%IZR_lt|?%IZR_le]; [rewrite Rabs_pos_eq by lra|rewrite Rabs_left1 by easy]; nra.
  Qed.

  Theorem substitution n C h v w : holds_between n C h v ->
    applied n w h <= applied n (tilted bits n C w) v + IZR (lifted n C w).
  Proof.
    intros [M H]. apply Rmult_le_reg_r with u; [easy|]. eapply Rle_trans; [|now apply heights_bound].
    unfold applied. rewrite <- sum_scale_r. apply sum_le. intros i []%H. rewrite Rmult_assoc.
    apply (side_bounds C (w i) (fun L => height L v i)); lra.
  Qed.
End Sound.
