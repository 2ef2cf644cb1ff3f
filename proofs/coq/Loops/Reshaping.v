(** What closed loops do to affine forms besides forms.py: the first part of loops/arithmetic.py. *)

From Coq Require Import Permutation.
From Lip Require Export Statements.Loops Cells.Forms Base.Lengths Base.Json.
From Lip Require Import Algebra.Terms.

Definition form_size (F : form) (j : nat) : Z := (Z.abs (origin F j) + form_reach F j)%Z.

Lemma form_size_bounds n F eps v j : in_cube eps -> form_holds n F eps v -> (j < n)%nat ->
  Rabs (v j) <= IZR (form_size F j).
Proof.
  intros C H J. generalize (form_reach_bounds _ _ _ _ _ C H J). unfold form_size. autorewrite with real. cases; lra.
Qed.

Lemma holds_same n F eps v w : form_holds n F eps v -> (forall j, (j < n)%nat -> v j = w j) -> form_holds n F eps w.
Proof. intros H E j J. rewrite <- E; auto. Qed.

Lemma holds_later n m F eps eta v : agree m eps eta -> (symbols F <= m)%nat -> form_holds n F eps v ->
  form_holds n F eta v.
Proof. intros A M H j J. unfold form_value, varying_part. rewrite (applied_agree _ m _ eps); try easy. now apply H. Qed.

(** With m symbols. Further ones have no part in it, and those that it loses go into the blur. *)
Definition resized (n m : nat) (F : form) : form :=
  {| symbols := m; origin := origin F;
     term k := if (k <? symbols F)%nat then term F k else fun _ => 0%Z;
     blur := memo n (fun j => blur F j + zsum (symbols F - m) (fun k => Z.abs (term F (m + k) j)))%Z |}.

Lemma resized_holds n m F eps v : in_cube eps -> form_holds n F eps v -> form_holds n (resized n m F) eps v.
Proof.
  intros C H j J%H. unfold form_value, varying_part, applied, resized, memo in *. cbn [symbols origin term blur].
  rewrite plus_IZR, zsum_real. set (s := symbols F) in *. set (f k := IZR (term F k j) * eps k) in *.
  assert (Low : forall l, (l <= s)%nat ->
    sum l (fun k => IZR ((if (k <? s)%nat then term F k else fun _ => 0%Z) j) * eps k) = sum l f).
  { intros. apply sum_ext. intros k K. destruct (Nat.ltb_spec k s); [easy|lia]. }
  destruct (Nat.le_ge_cases m s).
  - replace s with (m + (s - m))%nat in J by lia. rewrite sum_split in J. rewrite Low by easy.
    assert (Rabs (sum (s - m) (fun k => f (m + k)%nat)) <= sum (s - m) (fun k => IZR (Z.abs (term F (m + k) j)))).
    { apply sum_abs_le. intros. rewrite abs_IZR, <- (Rmult_1_r (Rabs (IZR _))). apply abs_mul_le; [lra|apply C]. }
    rewrite abs_le in *. lra.
  - replace (s - m)%nat with O by lia. replace m with (s + (m - s))%nat at 1 by lia.
    rewrite sum_split, Low, (sum_zero (m - s)); [|
      intros k _; destruct (Nat.ltb_spec (s + k) s); [lia|lra]|easy]. cbn [sum]. rewrite abs_le in *. lra.
Qed.

(** Plus a number per entry, up to an error. *)
Definition moved (n : nat) (by_ error : nat -> Z) (F : form) : form :=
  {| symbols := symbols F; origin := memo n (fun j => origin F j + by_ j)%Z; term := term F;
     blur := memo n (fun j => blur F j + error j)%Z |}.

Lemma moved_holds n by_ error F eps v w : form_holds n F eps v ->
  (forall j, (j < n)%nat -> Rabs (w j - v j - IZR (by_ j)) <= IZR (error j)) ->
    form_holds n (moved n by_ error F) eps w.
Proof.
  intros H Near j J. generalize (H j J) (Near j J). unfold form_value, varying_part, moved, memo.
  cbn [symbols origin term blur]. rewrite !plus_IZR, !abs_le. lra.
Qed.

(** Each entry's blur becomes a new symbol. *)
Definition renamed (n : nat) (F : form) : form :=
  with_symbols n (fun _ => true) (blur F) (Build_form (symbols F) (origin F) (term F) (fun _ => 0%Z)).

Lemma renamed_symbols n F : symbols (renamed n F) = (symbols F + n)%nat.
Proof.
  cbn. f_equal. unfold indices. rewrite <- (Nat.add_0_r n) at 2. change O with (@length nat []). generalize (@nil nat).
  induction n; intros; simpl; rewrite ?IHn; simpl; lia.
Qed.

Lemma renamed_holds n F eps v : in_cube eps -> form_holds n F eps v ->
  exists eta, in_cube eta /\ agree (symbols F) eps eta /\ form_holds n (renamed n F) eta v.
Proof.
  intros C H. apply (with_symbols_holds n _ _ (Build_form (symbols F) _ _ _) eps (form_value F eps)); try easy.
  intros j _. unfold form_value, varying_part. cbn [symbols origin term blur]. apply abs_le. lra.
Qed.

Definition nothing : form := exactly (fun _ => 0%Z).

(** The numbers between these ends. *)
Definition from_ends (n : nat) (lower upper : nat -> Z) : form :=
  let middle := memo n (fun j => down (lower j + upper j) 1) in moved n middle (fun j => upper j - middle j)%Z nothing.

Lemma middle_near lower upper x : IZR lower <= x <= IZR upper ->
  Rabs (x - IZR (down (lower + upper) 1)) <= IZR (upper - down (lower + upper) 1).
Proof.
  pose proof (down_le (lower + upper) 1 ltac:(easy)) as H. change (two 1) with 2 in H. autorewrite with real in *.
  rewrite abs_le. lra.
Qed.

Lemma from_ends_holds n lower upper eps v : (forall j, (j < n)%nat -> IZR (lower j) <= v j <= IZR (upper j)) ->
  form_holds n (from_ends n lower upper) eps v.
Proof.
  intros H. apply moved_holds with (v := fun _ => 0); [now apply exactly_holds|]. intros j ?%H%middle_near.
  now rewrite Rminus_0_r.
Qed.

(** Entry j, as a form with one entry. *)
Definition entry_of (F : form) (j : nat) : form :=
  Build_form (symbols F) (fun _ => origin F j) (fun k _ => term F k j) (fun _ => blur F j).

(** A copy in arrays of its own, so that the program can forget how it was computed. *)
Definition copied (n : nat) (F : form) : form :=
  {| symbols := symbols F; origin := zvector n (origin F); blur := zvector n (blur F);
     term := of_list (fun _ => 0%Z) (map (fun k => zvector n (term F k)) (seq 0 (symbols F))) |}.

Lemma copied_holds n F eps v : form_holds n F eps v -> form_holds n (copied n F) eps v.
Proof.
  intros H j J. unfold form_value, varying_part, copied, applied, of_list. cbn [symbols origin term blur].
  rewrite !zvector_entry by easy. erewrite sum_ext; [now apply H|]. intros k K. cbv beta.
  rewrite (nth_indep _ _ (zvector n (term F O))), (map_nth (fun k => zvector n (term F k))), seq_nth, zvector_entry;
    now rewrite ?map_length, ?seq_length.
Qed.

(** n forms with one entry each, side by side. *)
Definition side_by_side (n m : nat) (parts : nat -> form) : form :=
  let parts := memo n (fun j => resized 1 m (parts j)) in
  copied n (Build_form m (fun j => origin (parts j) O) (fun k j => term (parts j) k O) (fun j => blur (parts j) O)).

Lemma side_by_side_holds n m parts eps v :
  in_cube eps -> (forall j, (j < n)%nat -> form_holds 1 (parts j) eps (fun _ => v j)) ->
  form_holds n (side_by_side n m parts) eps v.
Proof. intros C H. apply copied_holds. intros j J. now apply (resized_holds 1 m _ _ _ C (H j J) O); auto. Qed.

(** Entry by entry, p F + q G + c, with twice the bits. *)
Definition blended (b : Z) (m : nat) (p q c error more : Z) (F G : form) : form :=
  let (F, G) := (resized 1 m F, resized 1 m G) in
  shortened b 1 m (fun j => origin F j * p + origin G j * q + c)%Z (fun k j => term F k j * p + term G k j * q)%Z
    (fun _ => 0%Z)
    (fun j => up (Z.abs p * blur F j + Z.abs q * blur G j + error) b + more)%Z.

Lemma applied_plus n c d v : applied n (fun k => c k + d k)%Z v = applied n c v + applied n d v.
Proof. unfold applied. one_sum. apply sum_ext. intros. rewrite plus_IZR. lra. Qed.

Lemma blended_holds b m p q c error more F G eps x y z : (0 <= b)%Z -> (0 <= more)%Z -> in_cube eps ->
  form_holds 1 F eps (fun _ => x) -> form_holds 1 G eps (fun _ => y) ->
  Rabs (z * two b - (IZR p * x + IZR q * y + IZR c)) <= IZR error ->
  form_holds 1 (blended b m p q c error more F G) eps (fun _ => z).
Proof.
  intros B More%IZR_le C X%(resized_holds 1 m) Y%(resized_holds 1 m) Near; try easy. apply shortened_holds; try easy.
  intros j J. specialize (X j J). specialize (Y j J). set (r := (_ + error)%Z). pose proof (up_ge r b B) as Up.
  pose proof (two_pos b B).
  apply (abs_mul_le (IZR p) _ _ _ (Rle_refl _)) in X. apply (abs_mul_le (IZR q) _ _ _ (Rle_refl _)) in Y.
  unfold r in Up at 1. clearbody r. rewrite applied_plus, !applied_scale. unfold form_value, varying_part in X, Y.
  change (symbols (resized _ _ _)) with m in X, Y. rewrite ?plus_IZR, ?mult_IZR, ?abs_IZR in *. rewrite abs_le in *.
  assert (0 <= IZR more * two b) by nra. lra.
Qed.

Definition summed (m : nat) (F G : form) : form :=
  let (F, G) := (resized 1 m F, resized 1 m G) in
  copied 1 (Build_form m (fun j => origin F j + origin G j) (fun k j => term F k j + term G k j)
    (fun j => blur F j + blur G j))%Z.

Lemma summed_holds m F G eps x y : in_cube eps -> form_holds 1 F eps (fun _ => x) -> form_holds 1 G eps (fun _ => y) ->
  form_holds 1 (summed m F G) eps (fun _ => x + y).
Proof.
  intros C X%(resized_holds 1 m) Y%(resized_holds 1 m); try easy. apply copied_holds. intros j J.
  generalize (X j J) (Y j J).
  unfold form_value, varying_part. change (symbols _) with m. set (F' := resized 1 m F). set (G' := resized 1 m G).
  cbn [origin term blur]. rewrite applied_plus, !plus_IZR, !abs_le. lra.
Qed.

(** * Some of the symbols *)

Definition only (l : list nat) (F : form) (centre radius : nat -> Z) : form :=
  let at_place := of_list O l in Build_form (length l) centre (fun k => term F (at_place k)) radius.

Lemma parted l l' F centre radius centre' radius' eps j : Permutation (l ++ l') (seq 0 (symbols F)) ->
  varying_part F eps j = varying_part (only l F centre radius) (fun k => eps (nth k l O)) j
                         + varying_part (only l' F centre' radius') (fun k => eps (nth k l' O)) j.
Proof.
  intros P. set (f k := IZR (term F k j) * eps k).
  assert (Nth : forall l, sum (length l) (fun k => f (nth k l O)) = sum_of f l).
  { clear. intros l. rewrite <- sum_of_seq. induction l; [easy|]. cbn [length seq sum_of].
    now rewrite <- seq_shift, sum_of_map, <- IHl. }
  change (sum (symbols F) f = sum (length l) (fun k => f (nth k l O)) + sum (length l') (fun k => f (nth k l' O))).
  rewrite !Nth, <- sum_of_app, <- sum_of_seq. clear Nth. induction P; simpl; lra.
Qed.

(** The sum of two forms whose symbols are independent. *)
Definition independent_sum (F G : form) : form :=
  {| symbols := symbols F + symbols G; origin j := (origin F j + origin G j)%Z;
     term := join (symbols F) (term F) (term G); blur j := (blur F j + blur G j)%Z |}.

Lemma independent_sum_holds n F G eps eta v w : form_holds n F eps v -> form_holds n G eta w ->
  form_holds n (independent_sum F G) (join (symbols F) eps eta) (fun j => v j + w j).
Proof.
  intros V W j J. generalize (V j J) (W j J). unfold form_value, varying_part.
  cbn [independent_sum symbols origin term blur].
  rewrite applied_join, !plus_IZR, !abs_le. lra.
Qed.

(** * Rounded maps *)

(** A rounds these rows and biases, for n columns and m rows. *)
Definition rounds_rows (b : Z) (n m : nat) (A : affine) (rows : nat -> wrow) (biases : nat -> real) : Prop :=
  forall i, (i < m)%nat -> ascending 0 n (rows i) = true /\ rounds b A i (rows i) (biases i).

Lemma through_rows b n m A rows biases (biased : bool) F eps v w :
  (0 <= b)%Z -> in_cube eps -> rounds_rows b n m A rows biases ->
  form_holds n F eps v ->
  (forall i, (i < m)%nat -> w i = wdot (rows i) v + if biased then real_value (biases i) * two b else 0) ->
  form_holds m (through b n m A (if biased then mbias A else fun _ => 0%Z) F) eps w.
Proof.
  intros B C Rounds H W. apply (through_holds b eps B C n m A (fun i => coefficients (rows i)) _ F v); [|easy|].
  - intros i [Up [Close _ Abs]]%Rounds. split; [now rewrite (close_ascending _ _ _ _ _ Close)|]. split; [easy|].
    intros j J.
    unfold entry. rewrite zdot_real. eapply Rle_trans; [apply (close_row_error _ _ n _ _ _ Close Up)|].
    rewrite (sum_single _ _ j J), Nat.eqb_refl by (intros l _ ->%Nat.eqb_neq; apply Rabs_R0). simpl. rewrite Rabs_R1.
    lra.
  - intros i I. destruct (Rounds i I) as [Up [_ Close _]]. rewrite W, (wdot_dense _ _ _ _ Up) by easy.
    unfold times_matrix, close in *. pose proof (b2z_range (inexact A i)). destruct biased; rewrite abs_le in *; lra.
Qed.
