(** A ball in integers, and what the rules know of its points: the counterpart of Axes and RoundedBall in problem.py.

    Each point is c + T t with ||t|| <= radius. So a linear form v exceeds its value at c by at most the radius times
    the dual norm of Tᵀv. *)

From Lip Require Export Base.Weights Base.Lengths.

(** T, rounded. It has at most [row_length] entries in a row. *)
Record frame := { frame_norm : norm_kind; frame_bits : Z; frame_rows : nat; frame_columns : nat; row_length : nat;
                  frame_map : affine }.

Definition dual (F : frame) (v : nat -> Z) : Z :=
  let (n, b) := (frame_rows F, frame_bits F) in
  let image := vecmat (frame_columns F) n v (mweight (frame_map F)) in
  let moved := zsum n (fun i => if inexact (frame_map F) i then Z.abs (v i) else 0%Z) in
  (znorm (dual_kind (frame_norm F)) (frame_columns F) (fun j => up (Z.abs (image j)) b)
   + up (moved * Z.of_nat (row_length F)) b)%Z.

(** All that the balls of one shape share. [inverse] is the weighting W, and [gains] is [dual] of each row of the first
    layer. If W is [upright], that is diagonal, a direction moves input i by about [lengths i]. *)
Record axes := { axes_frame : frame; inverse : affine; gains : nat -> Z; upright : bool; lengths : nat -> Z }.

Record rounded_ball := { ball_centre : nat -> Z; off_centre : nat -> bool; ball_radius : Z; ball_axes : axes }.

(** x lies in the ball about c. [first] holds the rounded weights of the first layer, which has m units. *)
Record about (b : Z) (n m : nat) (first : affine) (B : rounded_ball) (c x : vector) : Prop := {
  centre_near : forall i, (i < n)%nat ->
    IZR (ball_centre B i) <= c i * two b <= IZR (ball_centre B i) + IZR (b2z (off_centre B i));
  dual_reaches : forall v, sum n (fun i => IZR (v i) * (x i - c i)) * two b
    <= IZR (dual (axes_frame (ball_axes B)) v) * IZR (ball_radius B);
  gains_reach : forall i, (i < m)%nat -> ascending 0 n (mweight first i) = true ->
    Rabs (rdot (mweight first i) (minus x c)) * two b <= IZR (gains (ball_axes B) i) * IZR (ball_radius B);
  inverse_short : exists W,
    (forall i, (i < n)%nat -> rounds b (inverse (ball_axes B)) i (W i) (Exact 0) /\ ascending 0 n (W i) = true) /\
    two b * norm (frame_norm (axes_frame (ball_axes B))) n (fun i => wdot (W i) (minus x c)) <= IZR (ball_radius B) }.

Lemma about_ext b n m first B c x y : (forall i, (i < n)%nat -> y i = x i) -> about b n m first B c x ->
  about b n m first B c y.
Proof.
  intros E [Near Reach Gain (W & Rows & Short)]. split; [easy|..].
  - intros v. erewrite sum_ext; [apply Reach|]. now intros i ->%E.
  - intros i I A. specialize (Gain i I A). rewrite (rdot_dense n _ _ _ A) in Gain. rewrite (rdot_dense n _ _ _ A).
    erewrite sum_ext; [apply Gain|].
    unfold minus. now intros j ->%E.
  - exists W. split; [easy|]. erewrite norm_ext; [apply Short|]. intros i [_ A]%Rows. apply wdot_ext. intros p I.
    unfold minus. now rewrite E by eauto using ascending_in.
Qed.

Lemma close_row_entries b loose n r r' t size : close_row b loose r r' ->
  (forall j, (j < n)%nat -> Rabs (t j) <= size) ->
  forall l, ascending l n r = true -> Rabs (two b * wdot r t - rdot r' t) <= IZR (b2z loose) * size * INR (length r).
Proof.
  intros C T. induction C as [|[j c] [j' c'] r r' [E Near] _ IH]; intros l A; [simpl; cases; lra|].
  simpl in E, Near. subst j'. apply ascending_cons in A as [[_ J%T] A%IH]. pose proof (abs_mul_le _ _ _ _ Near J).
  cbn [length wdot rdot]. rewrite S_INR, abs_le in *. lra.
Qed.

(** The frame is T, rounded. *)
Definition frames (F : frame) (T : nat -> wrow) : Prop :=
  (0 <= frame_bits F)%Z /\ forall i, (i < frame_rows F)%nat ->
    rounds (frame_bits F) (frame_map F) i (T i) (Exact 0) /\ ascending 0 (frame_columns F) (T i) = true /\
    (length (T i) <= row_length F)%nat.

Theorem dual_bounds F T t r v : frames F T -> norm (frame_norm F) (frame_columns F) t <= r ->
  sum (frame_rows F) (fun i => IZR (v i) * wdot (T i) t) <= IZR (dual F v) * r.
Proof.
  destruct F as [kind b n d k m]. unfold frames, dual. cbn -[vecmat]. intros [Bits Rows] Short.
  pose proof (two_pos b Bits) as U. pose proof (norm_nonneg kind d t) as Sign.
  set (image := vecmat _ _ _ _). set (moved := zsum _ _). set (main := znorm _ _ _).
  assert (Main : sum n (fun i => IZR (v i) * rdot (mweight m i) t) <= two b * IZR main * r).
  { rewrite <- (vecmat_real d) by (intros i ([C _ _] & A & _)%Rows; now rewrite (close_ascending _ _ _ _ _ C)).
    eapply Rle_trans; [apply (hoelder kind)|]. apply Rmult_le_compat; auto using norm_nonneg.
    apply znorm_above; [lra|]. intros j _. fold image. pose proof (up_ge (Z.abs (image j)) b Bits) as G.
    rewrite abs_IZR in G. pose proof (Rle_abs (IZR (up (Z.abs (image j)) b))). nra. }
  assert (Moved : two b * sum n (fun i => IZR (v i) * wdot (T i) t)
                  <= sum n (fun i => IZR (v i) * rdot (mweight m i) t) + IZR moved * (r * INR k)).
  { unfold moved. rewrite zsum_real. one_sum. apply sum_le. intros i ([C _ _] & A & L%le_INR)%Rows.
    apply (close_row_entries _ _ _ _ _ t r C) in A; [|intros j J; pose proof (norm_entry kind d t j J); lra].
    assert (E : Rabs (two b * wdot (T i) t - rdot (mweight m i) t) <= IZR (b2z (inexact m i)) * (r * INR k))
      by (destruct (inexact m i); simpl in *; nra).
    apply (mul_le_abs (IZR (v i))) in E. destruct (inexact m i); rewrite ?abs_IZR; simpl in E; lra. }
  pose proof (up_ge (moved * Z.of_nat k) b Bits) as G. rewrite mult_IZR, <- INR_IZR_INZ in G. rewrite plus_IZR.
  apply (Rmult_le_compat_r r) in G; [|lra]. apply Rmult_le_reg_l with (1 := U). lra.
Qed.

Lemma dual_opp F v : dual F (fun i => - v i)%Z = dual F v.
Proof.
  unfold dual. f_equal; f_equal.
  - extensionality j. f_equal. unfold vecmat, combination. destruct (j <? _)%nat; [|easy].
    rewrite <- Z.abs_opp. f_equal. induction (frame_rows F); simpl; lia.
  - f_equal. apply zsum_ext. intros. now rewrite Z.abs_opp.
Qed.
