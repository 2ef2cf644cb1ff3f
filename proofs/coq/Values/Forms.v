(** The last form of each layer that the steps of an ellipsoid leaf pass: `Ellipsoid.forms` of ellipsoid.py. *)

From Lip Require Export Values.Crossings.

(** [twos] is the exponent of the powers of two among the scale's factors. [leaving] has the multipliers of the step
    that leaves the layer. *)
Record shown := { shown_form : layer_form; shown_scale : Q; twos : Z; leaving : nat -> Z }.

Definition nothing_shown : shown := Build_shown (Plain (Diagonal (fun _ => 0%Z))) 0 0 (fun _ => 0%Z).

Section Forms.
  Variables (b places factor_bits : Z).

  Fixpoint forms (now : progress) (exponent : Z) (steps : list json) : result (list shown) :=
    let here := Build_shown (form now) (scale now) exponent in
    match steps with
    | [] => require (if ahead now then true else false) else "the steps end before the last layer";
            require (if unused now then true else false) else "a sealed leaf has a matrix too many";
            Ok [here (fun _ => 0%Z)]
    | step :: steps =>
        do kind <- text (field step "kind");
        do shift <- integer 0 (8 * max_bits) (field step "shift");
        do next <- advance b places factor_bits now step;
        if kind == "diagonal" then forms next (exponent + shift) steps
        else do later <- forms next (exponent + shift - (places + places)) steps; Ok (here (paid next) :: later)
    end.

  (** Diagonal steps lead from the form f, at this scale and exponent, to s. *)
  Definition widens (n : nat) (f : layer_form) (scale : R) (exponent : Z) (s : shown) : Prop :=
    exists factor, 0 < factor /\
    Q2R (shown_scale s) = scale * factor /\ powerRZ 2 (twos s) = powerRZ 2 exponent * factor /\
    forall t w, outlines n f t w -> outlines n (shown_form s) (t * factor) w.

  Definition follows (l : link) (s s' : shown) : Prop := exists kind step shift hints next rest, (0 <= shift)%Z /\
    cross b factor_bits kind l (shown_form s) step shift hints = Ok (next, leaving s, rest) /\
    widens (rows l) next (grown b places shift (Q2R (shown_scale s))) (twos s + shift - (places + places)) s'.

  Hypotheses (Hb : (0 <= b)%Z) (Places : (0 <= places)%Z).

  Lemma two_power e : (0 <= e)%Z -> powerRZ 2 e = two e.
  Proof using. destruct e; intros; [easy|symmetry; apply Zpower_pos_powerRZ|lia]. Qed.

  Theorem forms_follow steps : forall now exponent table, forms now exponent steps = Ok table ->
    widens (order now) (form now) (Q2R (scale now)) exponent (nth 0 table nothing_shown) /\
    forall k l, nth_error (ahead now) k = Some l ->
      follows l (nth k table nothing_shown) (nth (S k) table nothing_shown).
  Proof.
    assert (Here : forall now exponent m, widens (order now) (form now) (Q2R (scale now)) exponent
                                            (Build_shown (form now) (scale now) exponent m))
      by (intros; exists 1; cbn; setoid_rewrite Rmult_1_r; repeat split; auto; lra).
    induction steps as [|step steps IH]; intros now exponent table H; cbn [forms] in H.
    { step H as End. step H as _. injection H as <-. split; [apply Here|]. destruct (ahead now); [now intros []|easy]. }
    step H as kind Kind. step H as shift Read. step H as next Step. unfold advance in Step. rewrite Kind in Step.
    cbn [bind] in Step.
    step Step as _ _. rewrite Read in Step. cbn [bind] in Step. apply integer_ok in Read as [Shift _].
    pose proof (two_pos _ Shift).
    destruct (kind == "diagonal").
    - step Step as [d ?] Diagonal. injection Step as <-. apply IH in H as [(factor & ? & Scale & Twos & Wider) ?].
      split; [|easy]. cbn [order form scale] in *. exists (two shift * factor).
      rewrite Scale, Twos, Q2R_mult, power_real, powerRZ_add, (two_power shift) by (easy || lra).
      repeat split; [nra|lra..|].
      intros t w Old. rewrite <- Rmult_assoc. now apply Wider, (diagonal_step_sound _ _ _ _ _ _ _ _ _ _ Shift Diagonal).
    - destruct (ahead now) as [|first rest]; [easy|]. step Step as [[f m] ?] Cross.
      apply (f_equal (fun r => match r with Ok p => p | _ => next end)) in Step as <-. step H as later [Wider Later]%IH.
      apply (f_equal (fun r => match r with Ok p => p | _ => table end)) in H as <-. split; [apply Here|].
      cbn [order form scale ahead paid] in *. rewrite grown_real in Wider by easy. intros [|k] l; [|apply Later].
      intros [= <-]. do 6 eexists. eauto.
  Qed.

  Lemma follows_crossing l s s' t w w' : follows l s s' ->
    outlines (columns l) (shown_form s) (t * Q2R (shown_scale s)) w ->
    crosses places l w w' -> exists w'', agree l w' w'' /\
      outlines (rows l) (shown_form s') (t * Q2R (shown_scale s')) w''.
  Proof.
    intros (kind & step & shift & hints & next & rest & Shift & Cross & factor & _ & -> & _ & Wider) Old Crosses.
    destruct (cross_sound _ _ _ Hb Places _ _ _ _ _ _ _ _ _ _ _ _ Shift Cross Old Crosses) as (w'' & ? & New%Wider).
    exists w''. split; [easy|]. replace (t * _) with (grown b places shift (t * Q2R (shown_scale s)) * factor); [easy|].
    unfold grown. lra.
  Qed.

  Lemma follows_passing l s s' top w e t larger : follows l s s' -> fits (rows l) (columns l) (map_row l) ->
    in_sector l top (leaving s) w e -> 0 < t -> outlines (columns l) (shown_form s) (t * powerRZ 2 (twos s)) w ->
    t - sum (columns l) (unit_cost l (leaving s) w e) / powerRZ 2 (twos s) < larger ->
    0 < larger /\ exists next,
      (forall i, (i < rows l)%nat -> live l i = true ->
        two places * next i = rdot (weights l i) (fun j => IZR top * e j)) /\
      outlines (rows l) (shown_form s') (larger * powerRZ 2 (twos s')) next.
  Proof.
    intros (kind & step & shift & hints & next & rest & Shift & Cross & factor & _ & _ & ->
      & Wider) Fits Sector Sign Old Larger.
    pose proof (powerRZ_lt 2 (twos s) ltac:(lra)) as Twos. pose proof (two_pos _ Places).
    destruct (cross_passes _ places _ _ _ _ _ _ Places Sector Fits _ _ _ _ _ _ _ _ Shift
      (Rmult_lt_0_compat _ _ Sign Twos) Cross Old
                (larger * powerRZ 2 (twos s))) as (? & w' & ? & New%Wider).
    { apply (Rmult_lt_compat_r _ _ _ Twos) in Larger. field_simplify in Larger; lra. }
    split; [nra|]. exists w'. split; [easy|]. unfold Z.sub.
    rewrite !powerRZ_add, powerRZ_neg', powerRZ_add, (two_power shift), (two_power places) by (easy || lra).
    match goal with H : outlines _ _ ?a _ |- outlines _ _ ?b _ => replace b with a by (field; lra); exact H end.
  Qed.
End Forms.
