(** Linear forms in the inputs, bounded on a box and a ball at once: the counterpart of balls.py.

    Write the form as u + v. On the box, u is largest at a corner, and on the ball, v is at most its value at the centre
    plus the radius times its dual norm. The choice of v decides only how tight the sum is. *)

From Lip Require Export Base.Axes Rules.Intervals.

Section Balls.
  Variables (b : Z) (n : nat).
  Local Open Scope Z_scope.

  Definition at_corner (c lo hi : nat -> Z) : Z :=
    zsum n (fun j => let v := c j in if v =? 0 then 0 else v * (if 0 <? v then hi j else lo j)).

  Definition binary_length (x : Z) : Z := if x =? 0 then 0 else Z.log2 x + 1.
  Definition clip (lo hi x : Z) : Z := Z.min (Z.max x lo) hi.

  (** Geometric bisection for the least multiplier that fits. *)
  Fixpoint bisect (one : Z) (fits : Z -> bool) (rounds : nat) (multiplier step : Z) : Z :=
    match rounds with
    | O => multiplier
    | S rounds => let trial := multiplier * one / step in
                  bisect one fits rounds (if fits trial then trial else multiplier) (Z.sqrt (step * one))
    end.

  (** A good v for each form on this box, as `_share` chooses it. Any is sound, so nothing is proved about it. *)
  Definition share (B : rounded_ball) (lo hi : nat -> Z) : (nat -> Z) -> nat -> Z :=
    let (A, one) := (ball_axes B, Z.shiftl 1 20) in
    let kind := frame_norm (axes_frame A) in
    if match kind with Linf => true | _ => negb (upright A) end then fun c => c else
    let semiaxes := memo n (fun i => Z.max (down (lengths A i * ball_radius B) b) 1) in
    let relative e := memo n (fun i => clip (- one) one (Z.shiftl (e i - ball_centre B i) 20 / semiaxes i)) in
    let (left, right) := (relative lo, relative hi) in
    let (open_left, open_right) := (fun i => left i <=? 1 - one, fun i => one - 1 <=? right i) in
    if every n (fun i => open_left i && open_right i) then fun c => c else
    let excess := Z.max 0 (binary_length (zmax n semiaxes) - 20) in
    let semiaxes := memo n (fun i => Z.max (down (semiaxes i) excess) 1) in
    fun c =>
      let shift := binary_length (zmax n (fun i => Z.abs (c i * semiaxes i))) - 20 in
      let g := memo n (fun i => Z.shiftr (c i * semiaxes i) shift) in
      let in_cross m := zsum n (fun i => Z.abs (clip (left i) (right i)
                                  (if m <? Z.abs (g i) then Z.sgn (g i) * one else 0))) <? one in
      let in_sphere m := let factor := Z.shiftl one 28 / m in
        zsum n (fun i => let t := clip (left i) (right i) (Z.shiftr (g i * factor) 28) in t * t) <? one * one in
      let crossed := match kind with L1 => true | _ => false end in
      let m := bisect one (if crossed then in_cross else in_sphere) (if crossed then 20 else 10)%nat
                 (Z.shiftl one 8) (Z.shiftl one 8) in
      memo n (fun i =>
        let least := if crossed then if 0 <? left i then m else - m else Z.shiftr (left i * m) 20 in
        let most := if crossed then if right i <? 0 then - m else m else Z.shiftr (right i * m) 20 in
        let v := if open_left i then g i else Z.max (g i) least in
        let v := if open_right i then v else Z.min v most in
        if v =? g i then c i else Z.shiftl v shift / semiaxes i).

  (** At least c·x for the x of the ball between lo and hi, with twice the usual number of bits. *)
  Definition support (ball : option rounded_ball) (lo hi : nat -> Z) : (nat -> Z) -> Z :=
    match ball with
    | None => fun c => at_corner c lo hi
    | Some B =>
        let choose := share B lo hi in
        fun c =>
          let v := choose c in
          let at_centre := zsum n (fun i => let v := v i in
                                            v * ball_centre B i + if off_centre B i then Z.abs v else 0) in
          Z.min (at_corner c lo hi)
                (at_centre + dual (axes_frame (ball_axes B)) v * ball_radius B + at_corner (fun i => c i - v i) lo hi)
    end.

  (** Ranges of the first layer from the ball alone. The weights' [noise] goes with the size of the inputs. *)
  Definition first_layer (B : rounded_ball) (first : affine) (noise : Z) : nat -> Z * Z :=
    let at_centre := image_range b first n (ball_centre B) (fun j => ball_centre B j + b2z (off_centre B j)) noise in
    fun i => let reach := up (gains (ball_axes B) i * ball_radius B) b in
             (fst (at_centre i) - reach, snd (at_centre i) + reach).

  (** The box has no point in the ball: even the least ||W (x - c)|| that intervals allow is too long. *)
  Definition misses (B : rounded_ball) (lo hi : nat -> Z) : bool :=
    let lo := memo n (fun j => lo j - ball_centre B j - b2z (off_centre B j)) in
    let hi := memo n (fun j => hi j - ball_centre B j) in
    let steps := image_range b (inverse (ball_axes B)) n lo hi (up (extent_of n lo hi) b + 1) in
    ball_radius B <? znorm (frame_norm (axes_frame (ball_axes B))) n
                       (fun i => let (least, most) := steps i in Z.max (Z.max least (- most)) 0).

  Local Close Scope Z_scope.

  Variables (m : nat) (first : affine) (x : vector) (lo hi : nat -> Z).
  Hypotheses (Bits : (0 <= b)%Z) (Within : forall j, (j < n)%nat -> IZR (lo j) <= x j * two b <= IZR (hi j)).

  Lemma at_corner_bounds c : sum n (fun j => IZR (c j) * x j) * two b <= IZR (at_corner c lo hi).
  Proof.
    unfold at_corner. rewrite zsum_real. one_sum. apply sum_le. intros j ?%Within.
    destruct (Z.eqb_spec (c j) 0) as [->|_]; [lra|]. rewrite mult_IZR.
    destruct (Z.ltb_spec 0 (c j)) as [?%IZR_lt|?%IZR_le]; nra.
  Qed.

  Theorem support_bounds ball c : (forall B, ball = Some B -> exists centre, about b n m first B centre x) ->
    sum n (fun j => IZR (c j) * x j) * two b <= IZR (support ball lo hi c).
  Proof.
    intros In. destruct ball as [B|]; [|apply at_corner_bounds]. destruct (In B eq_refl) as [centre [Near Reach _ _]].
    cbn [support]. generalize (share B lo hi c). intros v. rewrite min_IZR. apply Rmin_glb; [apply at_corner_bounds|].
    rewrite !plus_IZR, mult_IZR, zsum_real.
    eapply Rle_trans; [|apply Rplus_le_compat; [apply Rplus_le_compat_l, Reach|apply at_corner_bounds]].
    one_sum. apply sum_le. intros j ?%Near. destruct (off_centre B j); autorewrite with real; simpl in *.
    - cases; nra.
    - replace (IZR (ball_centre B j)) with (centre j * two b); lra.
  Qed.

  Theorem first_layer_bounds B centre noise i r c v : about b n m first B centre x -> (i < m)%nat ->
    rounds b first i r c -> ascending 0 n r = true ->
    Rabs (v - rdot (mweight first i) x - IZR (mbias first i)) <= IZR (b2z (inexact first i)) * IZR noise ->
    IZR (fst (first_layer B first noise i)) <= v <= IZR (snd (first_layer B first noise i)).
  Proof.
    intros [Near _ Gain _] M Rounds A Row.
    pose proof (Gain i M (eq_trans (close_ascending _ _ _ _ _ (weights_close _ _ _ _ _ Rounds) _) A)) as I.
    pose proof (two_pos b Bits). unfold first_layer. cbn [fst snd].
    set (d := rdot _ (minus x centre)) in I. set (ends := image_range _ _ _ _ _ _ _).
    assert (IZR (fst ends) <= v - d <= IZR (snd ends)).
    { apply (image_range_bounds _ _ _ _ _ _ _ r c centre); auto; [intros j J; rewrite plus_IZR; auto|].
      replace d with (1 * rdot (mweight first i) x + -1 * rdot (mweight first i) centre); [rewrite abs_le in *; lra|].
      rewrite <- rdot_linear. unfold d, minus. f_equal. extensionality j. lra. }
    pose proof (up_ge (gains (ball_axes B) i * ball_radius B) b Bits) as G. rewrite mult_IZR in G.
    rewrite minus_IZR, plus_IZR. set (reach := IZR (up _ _)) in *. assert (Rabs d <= reach) as ?%abs_le by nra. lra.
  Qed.

  Theorem misses_none B centre : about b n m first B centre x -> misses B lo hi = false.
  Proof.
    intros [Near _ _ (W & Rows & Short)]. pose proof (two_pos b Bits). unfold misses, memo. apply Z.ltb_ge.
    apply znorm_below with (3 := Short); [lra|]. intros i [Rounds A]%Rows.
    set (left := fun j => (lo j - _ - _)%Z). set (right := fun j => (hi j - _)%Z).
    assert (Steps : forall j, (j < n)%nat -> IZR (left j) <= minus x centre j * two b <= IZR (right j)).
    { intros j J. specialize (Near j J). specialize (Within j J). unfold left, right, minus. rewrite !minus_IZR. lra. }
    pose proof (row_noise _ _ _ _ _ _ _ _ Rounds A (proj2 (extent_of_bounds _ _ _ _ _ Bits Steps))) as Row.
    apply (image_range_bounds _ _ _ _ _ _ _ _ _ _ _ Bits Rounds A Steps) in Row.
    destruct (image_range _ _ _ _ _ _ _). cbn [fst snd real_value] in Row. autorewrite with real in *. cases; nra.
  Qed.
End Balls.
