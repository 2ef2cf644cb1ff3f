(** Affine forms: numbers that depend on symbols ε in [-1, 1]. The counterpart of forms.py.

    Real vectors are taken in the units of the integers. *)

From Lip Require Export Base.Answers Gradient.Gradients.

(** Entry j is within [blur] of origin + Σ ε_k term_k. *)
Record form := { symbols : nat; origin : nat -> Z; term : nat -> nat -> Z; blur : nat -> Z }.

Section Forms.
  Local Open Scope Z_scope.
  Variable b : Z.

  Definition form_spread (F : form) (j : nat) : Z := zsum (symbols F) (fun k => Z.abs (term F k j)).
  Definition form_reach (F : form) (j : nat) : Z := form_spread F j + blur F j.

  Definition exactly (c : nat -> Z) : form := Build_form 0 c (fun _ _ => 0) (fun _ => 0).

  (** c and t have twice the bits. Rounding a term moves a form by less than 1. *)
  Definition shortened (n count : nat) (c : nat -> Z) (t : nat -> nat -> Z) (offset radius : nat -> Z) : form :=
    let lost := Z.of_nat count + 1 in
    {| symbols := count;
       origin := memo n (fun j => down (c j) b + offset j);
       term := memo count (fun k => let exact := t k in memo n (fun j => down (exact j) b));
       blur := memo n (fun j => radius j + lost) |}.

  (** The image under a map with n columns and m rows. *)
  Definition through (n m : nat) (A : affine) (bias : nat -> Z) (F : form) : form :=
    let noise := up (zsum n (fun j => Z.abs (origin F j) + form_reach F j)) b + 1 in
    let carried := matvec (mabs A) (blur F) in
    shortened m (symbols F) (matvec (mweight A) (origin F)) (fun k => matvec (mweight A) (term F k)) bias
      (fun i => up (carried i) b + b2z (inexact A i) * noise).

  (** The same from the left, of the form without its blur. The new blur is the same in all entries. *)
  Definition back_noise (m : nat) (A : affine) (F : form) : Z :=
    up (zsum m (fun i => if inexact A i then Z.abs (origin F i) + form_spread F i else 0)) b.

  Definition back_through (n m : nat) (A : affine) (F : form) : form :=
    let noise := back_noise m A F in
    shortened n (symbols F) (vecmat n m (origin F) (mweight A)) (fun k => vecmat n m (term F k) (mweight A))
      (fun _ => 0) (fun _ => noise).

  Definition on_line (n : nat) (lines : nat -> fit) (F : form) : form :=
    let slope j := fit_slope (lines j) in
    shortened n (symbols F) (fun j => origin F j * slope j) (fun k j => term F k j * slope j)
      (fun j => fit_offset (lines j)) (fun j => up (Z.abs (slope j) * blur F j) b).

  (** Add ± errors: by a new symbol at each [wanted] entry, and elsewhere to the blur. *)
  Definition with_symbols (n : nat) (wanted : nat -> bool) (errors : nat -> Z) (F : form) : form :=
    let S := pick n wanted in
    {| symbols := symbols F + chosen S;
       origin := origin F;
       term := join (symbols F) (term F) (fun q => set (fun _ => 0) (choice S q) (errors (choice S q)));
       blur := memo n (fun j => if wanted j then blur F j else blur F j + errors j) |}.
End Forms.

Definition in_cube (eps : vector) : Prop := forall k, Rabs (eps k) <= 1.
Definition agree (n : nat) (eps eta : vector) : Prop := forall k, (k < n)%nat -> eta k = eps k.

Definition varying_part (F : form) (eps : vector) : vector := fun j => applied (symbols F) (fun k => term F k j) eps.
Definition form_value (F : form) (eps : vector) : vector := fun j => IZR (origin F j) + varying_part F eps j.

Definition form_holds (n : nat) (F : form) (eps v : vector) : Prop :=
  forall j, (j < n)%nat -> Rabs (v j - form_value F eps j) <= IZR (blur F j).

Lemma applied_agree n m c eps eta : agree m eps eta -> (n <= m)%nat -> applied n c eta = applied n c eps.
Proof. intros A N. apply sum_ext. intros. rewrite A; [easy|lia]. Qed.

Lemma applied_scale n c d v : applied n (fun k => c k * d)%Z v = applied n c v * IZR d.
Proof. unfold applied. one_sum. apply sum_ext. intros. rewrite mult_IZR. lra. Qed.

Lemma applied_join n m (f g : nat -> nat -> Z) j eps eta :
  applied (n + m) (fun k => join n f g k j) (join n eps eta)
  = applied n (fun k => f k j) eps + applied m (fun q => g q j) eta.
Proof. unfold applied. rewrite sum_split. f_equal; apply sum_ext; intros; now rewrite ?join_right, ?join_left. Qed.

Lemma join_in_cube n eps eta : in_cube eps -> in_cube eta -> in_cube (join n eps eta).
Proof. intros A B k. unfold join. now destruct (k <? n)%nat. Qed.

Lemma join_agrees n eps eta : agree n eps (join n eps eta).
Proof. intros k K. now apply join_left. Qed.

Lemma spread_bounds F eps j : in_cube eps -> Rabs (varying_part F eps j) <= IZR (form_spread F j).
Proof. intros C. apply (small_applied _ (fun k => term F k j)). intros k _. apply C. Qed.

Lemma form_reach_bounds n F eps v j : in_cube eps -> form_holds n F eps v -> (j < n)%nat ->
  Rabs (v j - IZR (origin F j)) <= IZR (form_reach F j).
Proof.
  intros C%(spread_bounds F eps j) H B%H. unfold form_reach, form_value in *. rewrite plus_IZR. rewrite abs_le in *.
  lra.
Qed.

Lemma exactly_holds n c eps v : (forall j, (j < n)%nat -> v j = IZR (c j)) -> form_holds n (exactly c) eps v.
Proof. intros H j ->%H. unfold form_value, varying_part, applied. simpl. apply abs_le. lra. Qed.

(** x as a multiple of a bound on it. *)
Definition share_of (x bound : R) : R := if Rle_dec (Rabs x) bound then x / bound else 0.

Lemma share_spec x bound : Rabs (share_of x bound) <= 1 /\ (Rabs x <= bound -> bound * share_of x bound = x).
Proof.
  unfold share_of. destruct (Rle_dec _ _) as [B%abs_le|]; [|now rewrite Rabs_R0; split; [lra|]].
  destruct (Req_dec bound 0); [replace x with 0 by lra; rewrite abs_le; lra|].
  assert (bound * (x / bound) = x) by now field. split; [apply abs_le; split; nra|easy].
Qed.

Theorem with_symbols_holds n wanted errors F eps v0 v : in_cube eps -> form_holds n F eps v0 ->
  (forall j, (j < n)%nat -> Rabs (v j - v0 j) <= IZR (errors j)) ->
  exists eta, in_cube eta /\ agree (symbols F) eps eta /\ form_holds n (with_symbols n wanted errors F) eta v.
Proof.
  intros C H Near. set (S := pick n wanted). set (new j := share_of (v j - v0 j) (IZR (errors j))).
  exists (join (symbols F) eps (fun q => new (choice S q))).
  split; [apply join_in_cube; [easy|intros q; apply share_spec]|]. split; [apply join_agrees|]. intros j J.
  specialize (H j J). specialize (Near j J). unfold form_value, varying_part, with_symbols, memo in *.
  cbn [symbols origin term blur]. fold S. rewrite applied_join.
  change (applied (chosen S) _ _) with (sum_over S (fun i => IZR (set (fun _ => 0%Z) i (errors i) j) * new i)).
  unfold S, set. rewrite sum_picked, (sum_single n _ j J), Nat.eqb_refl.
  2: { intros i _ ->%not_eq_sym%Nat.eqb_neq. destruct (wanted i); lra. }
  destruct (wanted j); [unfold new; rewrite (proj2 (share_spec _ _) Near)|rewrite plus_IZR]; rewrite abs_le in *; lra.
Qed.

(** A is the real matrix W, rounded. Each entry of an inexact row may be off by 1. *)
Definition matches (b : Z) (n m : nat) (A : affine) (W : nat -> vector) : Prop := forall i, (i < m)%nat ->
  ascending 0 n (mweight A i) = true /\ mabs A i = absolute (mweight A i) /\
  forall j, (j < n)%nat -> Rabs (two b * W i j - IZR (entry (mweight A i) j)) <= IZR (b2z (inexact A i)).

Definition times_matrix (n : nat) (W : nat -> vector) (v : vector) : vector := fun i => sum n (fun j => W i j * v j).

Lemma rounded_matches P b k : well_formed P -> (0 <= b)%Z -> (k <= depth P)%nat ->
  matches b (fan_in P k) (width P k) (rounded P b k) (weights P k).
Proof.
  intros WF B K i I. split; [now apply rounded_ascends|]. split; [now apply (rounded_rounds P WF)|]. intros j J.
  unfold entry. rewrite zdot_real. eapply Rle_trans; [now apply rounded_weight|].
  rewrite (sum_single _ _ j J), Nat.eqb_refl by (intros l _ ->%Nat.eqb_neq; apply Rabs_R0). simpl. rewrite Rabs_R1. lra.
Qed.

Section Sound.
  Variables (b : Z) (eps : vector).
  Hypotheses (Bits : (0 <= b)%Z) (Cube : in_cube eps).
  Local Notation u := (two b).
  Let Positive := two_pos _ Bits.

  Lemma shortened_holds n count c t offset radius v :
    (forall j, (j < n)%nat ->
       Rabs ((v j - IZR (offset j)) * u - IZR (c j) - applied count (fun k => t k j) eps) <= IZR (radius j) * u) ->
    form_holds n (shortened b n count c t offset radius) eps v.
  Proof.
    intros H j B%H. unfold form_value, varying_part, shortened, memo. cbn [symbols origin term blur]. rewrite !plus_IZR.
    pose proof (rounded_terms _ Bits count (fun k => t k j) eps (fun k _ => Cube k)) as R. cbv beta in R.
    pose proof (down_near _ Bits (c j)). rewrite abs_le in *. split; apply Rmult_le_reg_r with u; lra.
  Qed.

  Theorem through_holds n m A W bias F v w : matches b n m A W -> form_holds n F eps v ->
    (forall i, (i < m)%nat -> Rabs (w i - times_matrix n W v i - IZR (bias i)) <= IZR (b2z (inexact A i))) ->
    form_holds m (through b n m A bias F) eps w.
  Proof.
    intros M H Bias. apply shortened_holds. intros i I. destruct (M i I) as (Up & Abs & Near). specialize (Bias i I).
    rewrite (applied_matvec _ _ _ _ _ (varying_part F eps)), matvec_real by easy. set (total := zsum n _).
    assert (Weights : Rabs (times_matrix n W v i * u - rdot (mweight A i) v) <= IZR (b2z (inexact A i)) * IZR total).
    { unfold total, times_matrix. rewrite (rdot_dense _ _ _ _ Up), zsum_real. one_sum. apply sum_abs_le. intros j J.
      replace (_ - _) with ((u * W i j - IZR (entry (mweight A i) j)) * v j) by lra. apply abs_mul_le; [auto|].
      generalize (form_reach_bounds _ _ _ _ j Cube H J). autorewrite with real. cases; lra. }
    assert (Blur : Rabs (rdot (mweight A i) (fun j => 1 * v j + -1 * (1 * IZR (origin F j) + 1 * varying_part F eps j)))
                   <= IZR (matvec (mabs A) (blur F) i)).
    { rewrite matvec_real, Abs. apply (rdot_absolute _ _ _ _ _ Up). intros j B%H. unfold form_value in B.
      rewrite abs_le in *. lra. }
    rewrite !rdot_linear in Blur. pose proof (up_ge total _ Bits).
    pose proof (up_ge (matvec (mabs A) (blur F) i) _ Bits).
    rewrite plus_IZR, mult_IZR, plus_IZR. rewrite abs_le in *. destruct (inexact A i); simpl in *; split; nra.
  Qed.

  Theorem back_holds n m A W F : matches b n m A W ->
    form_holds n (back_through b n m A F) eps (pulled m W (form_value F eps)).
  Proof.
    intros M. apply shortened_holds. intros j J. eapply Rle_trans; [|now apply up_ge]. unfold vecmat.
    replace (applied _ _ _) with (sum m (fun i => varying_part F eps i * IZR (entry (mweight A i) j))).
    2: { unfold varying_part, applied. erewrite sum_ext by (intros; symmetry; apply sum_scale_r). rewrite sum_swap.
         apply sum_ext. intros. rewrite combination_entry by easy. one_sum. apply sum_ext. intros. lra. }
    rewrite combination_entry, zsum_real, Rminus_0_r by easy. unfold pulled. one_sum. apply sum_abs_le. intros i I.
    destruct (M i I) as (_ & _ & Near).
    assert (Size : Rabs (form_value F eps i) <= IZR (Z.abs (origin F i) + form_spread F i)).
    { generalize (spread_bounds F eps i Cube). unfold form_value. autorewrite with real. cases; lra. }
    pose proof (abs_mul_le _ _ _ _ Size (Near j J)) as B. unfold form_value in *. rewrite abs_le in *.
    destruct (inexact A i); simpl in B; lra.
  Qed.

  Definition fit_value (l : fit) (z : R) : R := IZR (fit_slope l) * z / u + IZR (fit_offset l).

  Theorem on_line_holds n lines F z : form_holds n F eps z ->
    form_holds n (on_line b n lines F) eps (fun j => fit_value (lines j) (z j)).
  Proof.
    intros H. apply shortened_holds. intros j B%H. eapply Rle_trans; [|now apply up_ge].
    rewrite applied_scale, !mult_IZR, abs_IZR.
    replace (_ - _) with (IZR (fit_slope (lines j)) * (z j - form_value F eps j))
      by (unfold fit_value, form_value, varying_part; field; lra).
    now apply abs_mul_le; [apply Rle_refl|].
  Qed.
End Sound.
