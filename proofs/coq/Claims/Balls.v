(** From a claim's ball to one in integers: `_enter` and `_rounded_axes` of problem.py. *)

From Lip Require Export Claims.Rescaling Rules.Convexity.

Section Balls.
  Variables (net : network) (c : claim) (A : arithmetic).
  Local Notation n := (inputs net).
  Local Notation b := (precision A).

  Definition linear_map (rows : nat -> wrow) : affine := round_layer b n rows (fun _ => Exact 0).

  (** The ball also extends along the inputs in which a pair may not differ. The result takes the first layer. *)
  Definition make_axes : result (nat -> affine -> axes) :=
    let (ends, W) := (of_list (None, None) (hull c), of_list [] (weighting c)) in
    do (dim, T) <- directions n (memo n (fun i => negb (is_point (ends i)))) (weighting c);
    let T := memo n (fun i => scale_row (fun _ => for_directions A) (exponent A 0 i) (exact_row (T i))) in
    let diagonal := every n (fun i => match W i with [(j, _)] => (j =? i)%nat | _ => false end) in
    let W := memo n (fun i => scale_row (exponent A 0) (for_directions A) (exact_row (W i))) in
    let F := Build_frame (input_norm c) b n dim (if diagonal then 1%nat else dim) (linear_map T) in
    require (length (weighting c) =? n)%nat &&
            every n (fun i => ascending 0 dim (T i) && (length (T i) <=? row_length F)%nat && ascending 0 n (W i))
      else "the weighting is malformed";
    Ok (fun m first =>
      {| axes_frame := F; inverse := linear_map W; upright := diagonal;
         lengths := matvec (mabs (frame_map F)) (fun _ => 1%Z);
         gains := parallel m (fun i => dual F (combination n 1 (fun _ => 1%Z) (fun _ => mweight first i))) |}).

  Definition round_ball (shape : axes) (centre : list Q) (radius : Q) : rounded_ball :=
    let centre := of_list 0%Q centre in
    let scaled := memo n (fun i => scale (- exponent A 0 i) (centre i)) in
    {| ball_centre := memo n (fun i => qdown (scaled i) b); off_centre := memo n (fun i => qloses (scaled i) b);
       ball_radius := qup (scale (- for_directions A) radius) b; ball_axes := shape |}.

  (** A ball needs one finite box around its centre. *)
  Definition claimed_ball : result (nat -> affine -> option rounded_ball) :=
    match around c with
    | None => Ok (fun _ _ => None)
    | Some (centre, radius) =>
        let ends := of_list (None, None) (hull c) in
        require every n (fun i => biases_known net && match ends i with (Some _, Some _) => true | _ => false end)
                && (if union c then is_in (hull c) centre else false)
          else "a ball needs one finite box around its centre";
        do shape <- make_axes;
        Ok (fun m first => Some (round_ball (shape m first) centre radius))
    end.

  Hypothesis Bits : (0 <= b)%Z.

  Lemma rounded_centre shape centre radius i : let B := round_ball shape centre radius in
    IZR (ball_centre B i) <= scaled_input A (reals centre) i * two b
      <= IZR (ball_centre B i) + IZR (b2z (off_centre B i)).
  Proof.
    pose proof (qdown_spec (scale (- exponent A 0 i) (nth i centre 0%Q)) b Bits) as E. rewrite scale_real in E.
    cbn -[scale]. unfold memo, of_list, scaled_input, reals. lra.
  Qed.

  Lemma rounded_radius shape centre radius size : size <= Q2R radius ->
    size * power (- for_directions A) * two b <= IZR (ball_radius (round_ball shape centre radius)).
  Proof.
    intros ?. eapply Rle_trans; [|now apply qup_ge]. rewrite scale_real.
    do 2 (apply Rmult_le_compat_r; [auto using Rlt_le, two_pos, power_pos|]). easy.
  Qed.

  Theorem ball_about shape m first centre radius x : make_axes = Ok shape ->
    in_box (hull c) (reals centre) -> in_box (hull c) x -> distance c x (reals centre) <= Q2R radius ->
    about b n m first (round_ball (shape m first) centre radius) (scaled_input A (reals centre)) (scaled_input A x).
  Proof.
    intros H Centre X Near. step H as [dim T] [_ Onto]%directions_sound.
    step H as [Rows%Nat.eqb_eq Shaped]%andb_true_iff. injection H as <-. rewrite every_true in Shaped. unfold memo in *.
    set (F := Build_frame _ _ _ _ _ _) in *. set (B := round_ball _ _ _). set (d := minus x (reals centre)).
    destruct (Onto (input_norm c) d) as (t & Short & Image).
    { intros i P%negb_false_iff. apply (point_unique _ _ _ P (X i) (Centre i)). }
    rewrite <- Rows in Short. pose proof (power_pos (- for_directions A)) as Scale. pose proof (two_pos b Bits) as U.
    pose proof (rounded_radius (ball_axes B) centre _ _ Near) as Radius. fold B in Radius.
    change (round_ball (ball_axes B) centre radius) with B in Radius.
    assert (Reach : forall v, sum n (fun i => IZR (v i) * (scaled_input A x i - scaled_input A (reals centre) i))
      * two b
                              <= IZR (dual F v) * IZR (ball_radius B)).
    { intros v. replace (IZR (ball_radius B)) with (IZR (ball_radius B) / two b * two b) by (field; lra).
      rewrite <- Rmult_assoc. apply Rmult_le_compat_r; [lra|]. eapply Rle_trans;
        [|apply (dual_bounds F (fun i => scale_row (fun _ => for_directions A) (exponent A 0 i) (exact_row (T i)))
                   (fun j => t j * power (- for_directions A)))].
      - apply sum_le. intros i I. rewrite (scale_row_real (fun _ => for_directions A)), exact_row_real, Image by easy.
        unfold scaled_input, d, minus. lra.
      - split; [easy|]. intros i [[? ?%Nat.leb_le]%andb_true_iff _]%Shaped%andb_true_iff.
        split; [now apply round_layer_rounds|easy].
      - eapply Rle_trans; [apply (norm_scaled _ _ (power (- for_directions A)) _ t); intros; lra|].
        apply Rmult_le_reg_r with (1 := U). unfold Rdiv. rewrite (Rmult_assoc (IZR _)), Rinv_l, Rmult_1_r by lra.
        eapply Rle_trans; [|apply Radius]. apply Rmult_le_compat_r; [lra|]. rewrite Rmult_comm.
        apply Rmult_le_compat_r; [lra|apply Short]. }
    split; [intros; apply rounded_centre|exact Reach| |].
    - intros i _ I. cbn [B round_ball ball_axes gains]. unfold parallel. set (v := combination _ _ _ _).
      rewrite (rdot_dense n _ _ _ I), (sum_ext n _ (fun j =>
        IZR (v j) * (scaled_input A x j - scaled_input A (reals centre) j)))
        by (intros j J%Nat.ltb_lt; unfold v, combination; rewrite J; cbn [zsum]; now rewrite Z.mul_1_l).
      pose proof (Reach v) as Up. pose proof (Reach (fun j => - v j)%Z) as Down. rewrite dual_opp in Down.
      rewrite (sum_ext n _ (fun j => - (IZR (v j) * (scaled_input A x j - scaled_input A (reals centre) j)))),
        sum_opp in Down
        by (intros; rewrite opp_IZR; lra).
      fold B. clear - Up Down. cases; lra.
    - eexists. split; [intros i [_ ?]%Shaped%andb_true_iff; split; [now apply round_layer_rounds|easy]|].
      eapply Rle_trans; [|apply Radius]. rewrite Rmult_comm. apply Rmult_le_compat_r; [lra|]. rewrite Rmult_comm.
      unfold distance. rewrite Rows. apply norm_scaled; [lra|]. intros i _. unfold apply.
      rewrite Rmult_comm, <- exact_row_real, <- (scale_row_real (exponent A 0)). apply wdot_ext. intros.
      unfold minus, scaled_input. lra.
  Qed.

  Theorem claimed_ball_sound cut m first x B : claimed_ball = Ok cut -> in_box (hull c) x ->
    (forall centre radius, around c = Some (centre, radius) -> distance c x (reals centre) <= Q2R radius) ->
    cut m first = Some B ->
    (forall i, (i < n)%nat ->
       biases_known net && match nth i (hull c) (None, None) with (Some _, Some _) => true | _ => false end = true) /\
    exists centre, about b n m first B centre (scaled_input A x).
  Proof.
    unfold claimed_ball. intros H X Near. destruct (around c) as [[centre radius]|]; [|now injection H as <-].
    step H as [Finite Centre]%andb_true_iff. step H as shape Shape. injection H as <-. intros [= <-].
    split; [now apply every_true|]. eexists. apply ball_about; auto. apply is_in_true. now destruct (union c).
  Qed.
End Balls.
