(** A layer's slopes as affine forms, and the product of a form with them: `Slopes` of second_order/layers.py. *)

From Lip Require Export Cells.Forms.

(** A slope is within [slope_error] of centre + bend · Σ ε_k z_k, and within [slope_doubt] of the centre.
    [z_spread] is Σ |z_k|. *)
Record slope_form := {
  slope_symbols : nat; z_term : nat -> nat -> Z; z_spread : nat -> Z;
  slope_centre : nat -> Z; bend : nat -> Z; slope_error : nat -> Z; slope_doubt : nat -> Z }.

Section Slopes.
  Local Open Scope Z_scope.
  Variables (b : Z) (n : nat).

  (** Slope j is near a line in entry [source j] of z. The 1 covers the rounding of the slope's centre. *)
  Definition slopes_on (lines : nat -> fit) (source : nat -> nat) (z : form) : slope_form :=
    let bend j := fit_slope (lines j) in
    let spread := memo n (fun j => form_spread z (source j)) in
    let error := memo n (fun j => fit_error (lines j) + up (Z.abs (bend j) * blur z (source j)) b + 1) in
    {| slope_symbols := symbols z; z_term k j := term z k (source j); z_spread := spread;
       slope_centre := memo n (fun j => down (bend j * origin z (source j)) b + fit_offset (lines j));
       bend := bend; slope_error := error;
       slope_doubt := memo n (fun j => error j + up (Z.abs (bend j) * spread j) b) |}.

  (** The affine part of form · slope. Rounding origin · bend costs less than 2^-bits times the spread of z. *)
  Definition affine_product (S : slope_form) (F : form) : form :=
    let lever := memo n (fun j => down (origin F j * bend S j) b) in
    shortened b n (symbols F) (fun j => origin F j * slope_centre S j)
      (fun k => let own := term F k in
                if (k <? slope_symbols S)%nat then fun j => own j * slope_centre S j + z_term S k j * lever j
                else fun j => own j * slope_centre S j)
      (fun _ => 0) (fun j => up (blur F j * Z.abs (slope_centre S j) + z_spread S j) b).

  Definition missed (S : slope_form) (F : form) : nat -> Z :=
    memo n (fun j => up (Z.abs (origin F j) * slope_error S j + form_reach F j * slope_doubt S j) b).

  (** The first [old] symbols become the first of [new] ones, and the others follow those. *)
  Definition padded (old new : nat) (F : form) : form :=
    {| symbols := new + (symbols F - old); origin := origin F; blur := blur F;
       term := join new (join old (term F) (fun _ _ => 0)) (fun q => term F (old + q)%nat) |}.
End Slopes.

Lemma sum_until n m f : (n <= m)%nat -> sum m (fun k => if (k <? n)%nat then f k else 0) = sum n f.
Proof.
  induction 1 as [|m M IH]; [apply sum_ext; now intros k ->%Nat.ltb_lt|]. cbn [sum]. rewrite IH.
  destruct (Nat.ltb_spec m n); [lia|lra].
Qed.

Lemma padded_holds n old new F eps eta v : (old <= new)%nat -> (old <= symbols F)%nat -> agree old eps eta ->
  form_holds n F eta v -> form_holds n (padded old new F) (join new eps (fun q => eta (old + q)%nat)) v.
Proof.
  intros New Old Agree H j B%H. eapply Rle_trans; [right|apply B]. unfold form_value, varying_part.
  cbn [padded symbols origin term]. do 3 f_equal. rewrite applied_join. unfold applied.
  replace (symbols F) with (old + (symbols F - old))%nat at 2 by lia. rewrite (sum_split old). f_equal.
  rewrite <- (sum_until old new) by easy. apply sum_ext. intros k _. unfold join.
  destruct (Nat.ltb_spec k old); [now rewrite Agree|lra].
Qed.

Section Sound.
  Variables (b : Z) (n : nat).
  Hypothesis Bits : (0 <= b)%Z.
  Local Notation u := (two b).
  Let Positive := two_pos _ Bits.

  Definition slopes_hold (S : slope_form) (eps s : vector) : Prop := forall j, (j < n)%nat ->
    let moved := applied (slope_symbols S) (fun k => z_term S k j) eps in
    Rabs moved <= IZR (z_spread S j) /\
    Rabs (s j * u - IZR (slope_centre S j) - IZR (bend S j) * moved / u) <= IZR (slope_error S j) /\
    Rabs (s j * u - IZR (slope_centre S j)) <= IZR (slope_doubt S j).

  Lemma slopes_agree S m eps eta s : slopes_hold S eps s -> agree m eps eta -> (slope_symbols S <= m)%nat ->
    slopes_hold S eta s.
  Proof. intros H A M j J. cbv zeta. rewrite (applied_agree _ _ _ _ _ A M). now apply H. Qed.

  Lemma scaled_product c x bound : Rabs x <= IZR bound -> Rabs (IZR c * x / u) <= IZR (up (Z.abs c * bound) b).
  Proof.
    intros B%(abs_mul_le (IZR c) _ _ _ (Rle_refl _)). pose proof (up_ge (Z.abs c * bound) _ Bits) as Up.
    rewrite mult_IZR, abs_IZR in Up. assert (IZR c * x / u * u = IZR c * x) by (field; lra).
    rewrite abs_le in *. split; apply Rmult_le_reg_r with u; lra.
  Qed.

  Lemma down_close x : Rabs (IZR x / u - IZR (down x b)) <= 1.
  Proof.
    pose proof (down_near _ Bits x). assert (IZR x / u * u = IZR x) by (field; lra).
    apply abs_le. split; apply Rmult_le_reg_r with u; lra.
  Qed.

  Theorem slopes_on_hold lines source F eps z s : in_cube eps -> form_holds n F eps z ->
    (forall j, (j < n)%nat ->
       (source j < n)%nat /\ Rabs (s j * u - fit_value b (lines j) (z (source j))) <= IZR (fit_error (lines j))) ->
    slopes_hold (slopes_on b n lines source F) eps s.
  Proof.
    intros Cube H Lines j [Blur%H Line]%Lines. unfold slopes_on, memo.
    cbn [slope_symbols z_term z_spread slope_centre bend slope_error slope_doubt]. fold (varying_part F eps (source j)).
    pose proof (spread_bounds F eps (source j) Cube) as Spread. split; [easy|].
    apply (scaled_product (fit_slope (lines j))) in Blur, Spread.
    pose proof (down_close (fit_slope (lines j) * origin F (source j))) as Round. rewrite mult_IZR in Round.
    unfold fit_value, form_value in *. rewrite !plus_IZR. rewrite !abs_le in *. lra.
  Qed.

  Theorem product_holds S F eps v s : in_cube eps -> (slope_symbols S <= symbols F)%nat ->
    slopes_hold S eps s -> form_holds n F eps v -> exists part, form_holds n (affine_product b n S F) eps part /\
    forall j, (j < n)%nat -> Rabs (v j * s j - part j) <= IZR (missed b n S F j).
  Proof.
    intros Cube Fewer Slopes H. set (moved j := applied (slope_symbols S) (fun k => z_term S k j) eps).
    exists (fun j => (v j * IZR (slope_centre S j) + IZR (origin F j) * IZR (bend S j) * moved j / u) / u). split.
    - apply shortened_holds; auto. intros j J. eapply Rle_trans; [|now apply up_ge]. unfold memo.
      replace (applied _ _ _)
        with (varying_part F eps j * IZR (slope_centre S j) + moved j * IZR (down (origin F j * bend S j) b)).
      2: { unfold varying_part, moved, applied. rewrite <- (sum_until _ _ _ Fewer). one_sum. apply sum_ext. intros k _.
           destruct (k <? _)%nat; autorewrite with real; lra. }
      replace (_ - _) with ((v j - form_value F eps j) * IZR (slope_centre S j)
                            + moved j * (IZR (origin F j * bend S j) / u - IZR (down (origin F j * bend S j) b)))
        by (unfold form_value; rewrite !mult_IZR; field; lra).
      eapply Rle_trans; [apply Rabs_triang|]. rewrite plus_IZR, (mult_IZR (blur _ _)), abs_IZR.
      rewrite <- (Rmult_1_r (IZR (z_spread S j))).
      apply Rplus_le_compat; apply abs_mul_le; auto using Rle_refl, down_close. now apply Slopes.
    - intros j J. destruct (Slopes j J) as (_ & Error & Doubt). fold (moved j) in Error.
      apply (abs_mul_le (IZR (origin F j)) _ _ _ (Rle_refl _)) in Error.
      apply (abs_mul_le _ _ _ _ (form_reach_bounds _ _ _ _ j Cube H J)) in Doubt. unfold missed, memo.
      set (total := (_ + _)%Z). pose proof (up_ge total _ Bits) as Up. unfold total in Up at 1.
      autorewrite with real in Up. set (part := _ + _ * moved j / u).
      assert (Part : part / u * u = part) by (field; lra).
      unfold part in Part at 2. rewrite abs_le in *. split; apply Rmult_le_reg_r with u; lra.
  Qed.
End Sound.
