(** How far a sector lets the units move between two points of the whole box, by the mean value inequality. *)

From Lip Require Export Values.Sectors Rules.MeanValue.

Section Changes.
  Variables (P : problem) (K : sector) (lambda : nat -> vector).
  Local Notation X := (sector_region K).
  Local Notation n := (width P 0).

  Hypotheses (WF : well_formed P) (Known : has_biases P = true) (Uncut : cut_by P = None).
  Hypotheses (Ready : anchor_ready P K lambda) (Whole : forall z, point P z -> contains P X z).

  Definition point_at (x : vector) : nat -> vector := values P (fun k i => real_value (bias P k i)) x.

  Lemma point_at_point x : (forall i, (i < n)%nat -> within (box P i) (x i)) -> point P (point_at x).
  Proof. intros. split; [easy|now rewrite Uncut|easy]. Qed.

  Lemma point_at_inputs z : point P z -> forall k i, is_unit P k i -> point_at (z O) k i = z k i.
  Proof.
    intros Point. induction k; intros i U; [easy|]. rewrite (point_affine P z Point) by easy. unfold point_at.
    cbn [values].
    f_equal. apply weight_ext; auto. intros j J. f_equal. eauto using unit_before.
  Qed.

  Lemma squared_length_nonneg d : 0 <= squared_length P lambda d.
  Proof. apply sum_nonneg. intros i I. destruct (multiplier_near _ _ _ Ready 0 i); [split; [lia|easy]|now left|nra].
  Qed.

  Lemma squared_length_scaled d size v : (forall i, (i < n)%nat -> d i = size * v i) ->
    squared_length P lambda d = size * size * squared_length P lambda v.
  Proof. intros E. unfold squared_length. one_sum. apply sum_ext. intros i ->%E. lra. Qed.

  (** y - x is a multiple of some direction. *)
  Definition joined (x y : vector) : Prop := exists t size, 0 <= size /\ norm (norm_in P) (dimension P) t <= 1 /\
    forall i, (i < n)%nat -> minus y x i = size * input_tangent P t i.

  Theorem change_bounded l c bound z z' : (l <= depth P)%nat -> 0 <= bound -> point P z -> point P z' ->
    joined (z O) (z' O) ->
    (forall G s, lies_in P G X s -> let w := sum (width P l) (fun i => c i * sw s l i) in
                                    w * w <= bound * squared_length P lambda (sw s O)) ->
    let change := sum (width P l) (fun i => c i * (z' l i - z l i)) in
    change * change <= bound * squared_length P lambda (minus (z' O) (z O)).
  Proof.
    intros L Sign Point Point' (t & size & Size & Ball & Along) Bound change.
    rewrite (squared_length_scaled _ _ _ Along). pose proof (squared_length_nonneg (input_tangent P t)) as Length.
    set (top := bound * squared_length P lambda (input_tangent P t)). assert (Top : 0 <= top) by (unfold top; nra).
    pose proof (sqrt_pos top). pose proof (sqrt_sqrt top Top) as Root.
    assert (Side : forall sign, sign = 1 \/ sign = -1 -> sign * change <= size * sqrt top).
    { intros sign S. eapply Rle_trans;
        [|apply (mean_value P (fun k i => real_value (bias P k i)) (z O) (z' O) X WF l (fun i => sign * c i) t); auto].
      - unfold change. one_sum. apply sum_le. intros i I. unfold minus. fold (point_at (z O)) (point_at (z' O)).
        rewrite !point_at_inputs by easy. lra.
      - intros r R. enough (point P (point_at (on_segment (z O) (z' O) r))) by auto. apply point_at_point. intros i I.
        generalize (point_in_box P z Point i I) (point_in_box P z' Point' i I). unfold within, on_segment, minus.
        clear - R.
        destruct (box P i) as [[lo|] [hi|]]; simpl; intros [] []; split; auto; nra.
      - intros r s _ Gen. set (G := Build_goal 0 (fun _ _ => 0%Z) (fun _ => None)).
        destruct (generic_state P G X _ s t WF Gen (Whole _ (generic_point _ _ _ _ Gen)))
          as (state & In%Bound & _ & _ & E & _); [easy|].
        rewrite E in In. cbv zeta in In. cbn [tangent] in In. fold top in In.
        rewrite (sum_ext _ _ (fun i => sign * (c i * tangent P s (input_tangent P t) l i))), sum_scale by (intros; lra).
        set (w := sum _ _) in *. clearbody w top. destruct S as [-> | ->]; nra. }
    pose proof (Side 1 (or_introl eq_refl)). pose proof (Side (-1) (or_intror eq_refl)).
    replace (bound * _) with ((size * sqrt top) * (size * sqrt top)); [clearbody change; nra|].
    transitivity (size * size * top); [rewrite <- Root at 3|unfold top]; lra.
  Qed.
End Changes.
