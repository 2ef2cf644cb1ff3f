(** What an activation answers about an interval, and what makes the answer true: the interface of activations.py.

    The rules know a smooth function only through these answers. An integer n stands for n / 2^bits. *)

From Lip Require Export Base.Arrays.

(** s is the derivative of f at z from the right (side = 1) or from the left (side = -1). *)
Definition one_sided (f : R -> R) (z side s : R) : Prop :=
  forall eps, 0 < eps -> exists delta, 0 < delta /\
    forall h, 0 < h < delta -> Rabs (f (z + side * h) - f z - s * (side * h)) <= eps * h.

Definition is_slope (c : curve) (z s : R) : Prop :=
  one_sided (curve_value c) z 1 s \/ one_sided (curve_value c) z (-1) s.

Definition regular (c : curve) (z : R) : Prop :=
  defined_at c z /\ (exists s, one_sided (curve_value c) z 1 s) /\ (exists s, one_sided (curve_value c) z (-1) s).

(** The convex hull of the corners (z, a ± margin), and the slopes of the bounding lines where a proof gives none. *)
Record polygon := { corners : list (Z * Z); margin : Z; slope_above : Z; slope_below : Z }.

(** Each linear function is at least as large at some corner. z and a are in last places. *)
Definition in_polygon (p : polygon) (z a : R) : Prop :=
  forall c m, exists q, In q (corners p) /\
    c * a - m * z <= c * IZR (snd q) - m * IZR (fst q) + Rabs c * IZR (margin p).

Record envelope := { value_low : Z; value_high : Z; slope_low : Z; slope_high : Z; outline : polygon }.

Record in_envelope (bits : Z) (e : envelope) (c : curve) (z : R) : Prop := {
  envelope_value : IZR (value_low e) <= curve_value c z * two bits <= IZR (value_high e);
  envelope_slope : forall s, is_slope c z s -> IZR (slope_low e) <= s * two bits <= IZR (slope_high e);
  envelope_outline : in_polygon (outline e) (z * two bits) (curve_value c z * two bits) }.

Definition no_envelope : envelope := Build_envelope 0 0 0 0 (Build_polygon [] 0 0 0).

(** A line, and how far a function strays from it. *)
Record fit := { fit_slope : Z; fit_offset : Z; fit_error : Z }.

Definition near_fit (bits : Z) (l : fit) (z y : R) : Prop :=
  Rabs (y * two bits - IZR (fit_slope l) * z - IZR (fit_offset l)) <= IZR (fit_error l).

(** The arguments are the curve, the bits, and the ends of the interval. None stands for the error Undefined, and in
    [all_slopes] for slopes without bounds. [value_range] is for the witness, and so must be tight on short intervals. *)
Record answers := {
  all_slopes : curve -> Z -> option (Z * Z);
  relax : curve -> Z -> Z -> Z -> option envelope;
  fitted_lines : curve -> Z -> Z -> Z -> option (fit * fit);
  slope_hull : nat -> curve -> Z -> Z -> Z -> option polygon;  (* in so many pieces *)
  value_range : curve -> Z -> Z -> Z -> option (Z * Z) }.

Record true_answers (A : answers) : Prop := {
  all_slopes_true : forall c bits lo hi z, (0 <= bits)%Z -> all_slopes A c bits = Some (lo, hi) ->
    regular c z /\ forall s, is_slope c z s -> IZR lo <= s * two bits <= IZR hi;
  relax_true : forall c bits lo hi e z, (16 <= bits)%Z -> relax A c bits lo hi = Some e ->
    IZR lo <= z * two bits <= IZR hi -> regular c z /\ in_envelope bits e c z;
  fitted_lines_true : forall c bits lo hi v d z, (16 <= bits)%Z -> fitted_lines A c bits lo hi = Some (v, d) ->
    IZR lo <= z * two bits <= IZR hi ->
    near_fit bits v z (curve_value c z) /\ forall s, is_slope c z s -> near_fit bits d z s;
  slope_hull_true : forall n c bits lo hi p z s, (16 <= bits)%Z -> slope_hull A n c bits lo hi = Some p ->
    IZR lo <= z * two bits <= IZR hi -> is_slope c z s -> in_polygon p (z * two bits) (s * two bits);
  value_range_true : forall c bits lo hi l h z, (16 <= bits)%Z -> value_range A c bits lo hi = Some (l, h) ->
    IZR lo <= z * two bits <= IZR hi -> IZR l <= curve_value c z * two bits <= IZR h }.

(** With these, every smooth unit is refused. *)
Definition no_answers : answers :=
  Build_answers (fun _ _ => None) (fun _ _ _ _ => None) (fun _ _ _ _ => None) (fun _ _ _ _ _ => None)
    (fun _ _ _ _ => None).

Lemma no_answers_true : true_answers no_answers.
Proof. now split. Qed.

(** The choices that a certificate names by the number of their set. None bears on soundness. *)
Record defaults := { pieces : nat; on_grid : bool }.

(** The largest c a - m z in the polygon. *)
Definition polygon_peak (p : polygon) (c m : Z) : Z :=
  let at_corner q := (c * snd q - m * fst q)%Z in
  match corners p with
  | [] => 0
  | q :: rest => fold_left (fun top q => Z.max top (at_corner q)) rest (at_corner q) + Z.abs c * margin p
  end.

Lemma polygon_peak_bounds p c m z a : in_polygon p z a -> IZR c * a - IZR m * z <= IZR (polygon_peak p c m).
Proof.
  intros H. destruct (H (IZR c) (IZR m)) as (q & I & B). eapply Rle_trans; [apply B|]. clear H B. unfold polygon_peak.
  destruct (corners p) as [|first rest]; [easy|]. rewrite <- abs_IZR, <- !mult_IZR, <- minus_IZR, <- plus_IZR.
  apply IZR_le, Z.add_le_mono_r. induction rest as [|r rest IH] using rev_ind; [destruct I as [<-|[]]; simpl; lia|].
  rewrite fold_left_app. rewrite app_comm_cons in I. apply in_app_or in I as [?%IH|[<-|[]]]; simpl; lia.
Qed.

Lemma one_sided_unique f z side s s' : side = 1 \/ side = -1 -> one_sided f z side s -> one_sided f z side s' -> s = s'.
Proof.
  intros Side H H'. destruct (Req_dec s s') as [|N]; [easy|]. assert (E : 0 < Rabs (s - s') / 4) by (cases; lra).
  destruct (H _ E) as (d & ? & B), (H' _ E) as (d' & ? & B'). set (h := Rmin d d' / 2).
  assert (0 < h < d /\ 0 < h < d') as [Hd Hd'] by (unfold h; cases; lra). specialize (B h Hd). specialize (B' h Hd').
  rewrite abs_le in B, B'. clear E. clearbody h. destruct Side as [-> | ->]; cases; nra.
Qed.

Lemma derivable_one_sided f z side s : side = 1 \/ side = -1 -> derivable_pt_lim f z s -> one_sided f z side s.
Proof.
  intros Side D eps E. destruct (D eps E) as [[d ?] B]. exists d. split; [easy|]. intros h Hh. simpl in B.
  assert (Rabs (side * h) = h /\ side * h <> 0) as [A N] by (destruct Side as [-> | ->]; cases; lra).
  replace (_ - _ - _) with (((f (z + side * h) - f z) / (side * h) - s) * (side * h)) by (field; nra).
  apply abs_mul_le; [apply Rlt_le, B|]; lra.
Qed.
