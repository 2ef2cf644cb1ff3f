(** The goal's gradient in each layer's tangents, and its intervals through a layer's weights. *)

From Lip Require Export Base.Problem Gradient.Chords.

(** A 1 wherever the row has an entry. *)
Definition support (r : zrow) : zrow := map (fun p => (fst p, 1%Z)) r.

(** A map with m rows and n columns, from the covector h of its outputs to the covector g of its inputs. *)
Section Back.
  Local Open Scope Z_scope.
  Variables (bits : Z) (n m : nat) (A : affine).

  Definition image (h : span) (slack : nat -> Z) : span :=
    let centre := vecmat n m (fun i => top h i + bottom h i) (mweight A) in
    let radius := vecmat n m (fun i => top h i - bottom h i) (mabs A) in
    {| bottom := zvector n (fun j => down (centre j - radius j) (bits + 1) - slack j);
       top := zvector n (fun j => up (centre j + radius j) (bits + 1) + slack j) |}.

  (** How far the rounding of the weights can move g. *)
  Definition misread (h : span) : nat -> Z :=
    let total := combination n m (fun i => if inexact A i then extreme h i else 0) (fun i => support (mweight A i)) in
    zvector n (fun j => up (total j) bits).

  Definition error_span (error : nat -> Z) : span := {| bottom j := - error j; top := error |}.

  Definition pushed (row : nat -> Z) : nat -> Z :=
    let exact := matvec (mweight A) row in zvector m (fun i => down (exact i) bits).
End Back.

Definition pulled (m : nat) (W : nat -> vector) (h : vector) : vector := fun j => sum m (fun i => h i * W i j).
Definition entries (bits : Z) (A : affine) : nat -> vector := fun i j => IZR (entry (mweight A i) j) / two bits.

(** The map A is the real matrix W, rounded. *)
Definition approximates (bits : Z) (n m : nat) (A : affine) (W : nat -> vector) : Prop := forall i, (i < m)%nat ->
  ascending 0 n (mweight A i) = true /\ mabs A i = absolute (mweight A i) /\
  forall j, (j < n)%nat -> Rabs (two bits * W i j - IZR (entry (mweight A i) j))
                           <= IZR (b2z (inexact A i)) * IZR (entry (support (mweight A i)) j).

Section Sound.
  Variables (bits : Z) (n m : nat) (A : affine) (W : nat -> vector).
  Hypotheses (Bits : (0 <= bits)%Z) (Rounds : approximates bits n m A W).
  Local Notation u := (two bits).
  Let Positive := two_pos _ Bits.

  Lemma pulled_entries h j : pulled m (entries bits A) h j * u = sum m (fun i => h i * IZR (entry (mweight A i) j)).
  Proof. unfold pulled, entries. one_sum. apply sum_ext. intros. field. lra. Qed.

  Lemma image_inside S slack h g : inside m S h ->
    (forall j, (j < n)%nat -> Rabs (g j - pulled m (entries bits A) h j) <= IZR (slack j)) ->
    inside n (image bits n m A S slack) g.
  Proof.
    intros I Near j J. specialize (Near j J). unfold image. cbn [bottom top]. rewrite !zvector_entry by easy.
    set (centre := vecmat _ _ _ (mweight A) j). set (radius := vecmat _ _ _ (mabs A) j).
    assert (B : Rabs (2 * (pulled m (entries bits A) h j * u) - IZR centre) <= IZR radius).
    { unfold centre, radius, vecmat. rewrite pulled_entries, !combination_entry by easy. one_sum. apply sum_abs_le.
      intros i Hi. destruct (Rounds i Hi) as (_ & -> & _). specialize (I i Hi). autorewrite with real.
      rewrite <- Rmult_assoc, <- Rmult_minus_distr_r. apply abs_mul_le; [apply abs_le; lra|apply entry_absolute]. }
    pose proof (down_le (centre - radius) (bits + 1) ltac:(lia)) as Lo.
    pose proof (up_ge (centre + radius) (bits + 1) ltac:(lia)) as Hi.
    rewrite two_plus in Lo, Hi by easy. change (two 1) with 2 in *. autorewrite with real in *.
    rewrite abs_le in *. split; nra.
  Qed.

  Lemma misread_bounds S h j : inside m S h -> (j < n)%nat ->
    Rabs (pulled m W h j - pulled m (entries bits A) h j) <= IZR (misread bits n m A S j).
  Proof.
    intros I J. unfold misread. rewrite zvector_entry by easy. apply Rmult_le_reg_r with u; [easy|].
    eapply Rle_trans; [|now apply up_ge]. rewrite <- (Rabs_pos_eq u), <- Rabs_mult, Rmult_minus_distr_r by lra.
    rewrite pulled_entries, combination_entry by easy. unfold pulled. one_sum. apply sum_abs_le. intros i Hi.
    destruct (Rounds i Hi) as (_ & _ & E). pose proof (abs_mul_le _ _ _ _ (extreme_bounds _ _ _ i I Hi) (E j J)) as B.
    rewrite abs_le in *. destruct (inexact A i); simpl in B; lra.
  Qed.

  Lemma noise_inside S h : inside m S h ->
    inside n (error_span (misread bits n m A S)) (fun j => pulled m W h j - pulled m (entries bits A) h j).
  Proof. intros I j J. cbn [error_span bottom top]. rewrite opp_IZR. now apply abs_le, misread_bounds. Qed.

  Lemma pushed_bounds S h row : inside m S h ->
    applied n row (pulled m (entries bits A) h) <= applied m (pushed bits m A row) h + IZR (zsum m (extreme S)).
  Proof.
    intros I%mass_bounds. pose proof (rounded_form _ Bits m (matvec (mweight A) row) h) as B%abs_le.
    replace (applied m (pushed _ _ _ _) h) with (applied m (fun i => down (matvec (mweight A) row i) bits) h)
      by (apply sum_ext; intros; unfold pushed; now rewrite zvector_entry).
    enough (applied n row (pulled m (entries bits A) h) * u = applied m (matvec (mweight A) row) h) by nra.
    transitivity (sum n (fun j => sum m (fun i => IZR (entry (mweight A i) j) * IZR (row j) * h i))).
    - unfold applied. one_sum. apply sum_ext. intros. rewrite Rmult_assoc, pulled_entries. one_sum. apply sum_ext.
      intros. lra.
    - rewrite sum_swap. apply sum_ext. intros i [Up _]%Rounds.
      now rewrite matvec_real, (rdot_dense _ _ _ _ Up), sum_scale_r.
  Qed.
End Sound.
