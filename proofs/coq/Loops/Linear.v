(** A loop with a linear plant that contracts in each step: the counterpart of claims/loop/contraction.py.

    One Lipschitz bound, of x ↦ W (A x + B f(x)), gives the rate. A step then takes the distance d from the centre to
    at most rate · d + drift + push, for the step from the centre itself and for the disturbance. *)

From Lip Require Claims.Directions Claims.Evaluation Loops.Plants.
From Lip Require Export Loops.Carrying Loops.Quadratics Base.Answers Base.Json.

Section Linear.
  Variables (net : network) (c : contraction) (proved : claim) (V : nat -> row) (values : list (Q * Q)).
  Let n := inputs net.
  Let m := neurons (layer_at net (length (layers net) - 1)).
  Let W := qtable (norm_matrix c).
  Let centre j := nth j (middle_state c) 0%Q.

  (** [A B] *)
  Definition both_matrices : qmatrix :=
    fun i j => if (j <? n)%nat then qtable (state_matrix c) i j else qtable (control_matrix c) i (j - n)%nat.

  Definition answers_question : bool :=
    match input_norm proved, output_norm proved, around proved with L2, L2, None => true | _, _, _ => false end
    && rows_are n n (weighting proved) W && rows_are n (n + m) (outputs proved) (qproduct n n (n + m) W both_matrices)
    && every n (fun i => existsb (Nat.eqb i) (varying proved)) && Reading.inside (valid_on c) (hull proved).

  (** At least a state's largest size on the unit ball of the norm. *)
  Definition state_reach : nat -> Q := memo n (fun i => qlength n (qentry (V i))).

  (** [values] has the network's outputs at the centre, and how far they may be off. *)
  Definition drift : Q :=
    let value j := nth j values (0, 0)%Q in
    let step := memo n (fun i => qtotal (n + m) (fun j => both_matrices i j * if (j <? n)%nat then centre j
      else fst (value (j - n)%nat)) - centre i)%Q in
    (qlength n (fun i => qtotal n (fun j => W i j * step j))
      + greatest_image n m (qproduct n n m W (qtable (control_matrix c))) (fun j => snd (value j)))%Q.

  Definition disturbed (j : nat) : Q :=
    match tolerated c with Some _ => 1 | None => if Qle_bool (nth j (disturbance c) 0) 0 then 0 else 1 end%Q.

  Definition concluded : result unit :=
    let '(rate, radius, reach, drift) := (upper proved, invariant_radius c, state_reach, drift) in
    let (push, unit_push) := (greatest_image n n W (fun j => nth j (disturbance c) 0%Q),
      greatest_image n n W disturbed) in
    let slack := (1 - rate)%Q in
    require answers_question else "the proof answers another question than the claim needs";
    require biases_known net && (0 <? length (layers net))%nat && (length (middle_state c) =? n)%nat
            && every n (fun i => ascending 0 n (V i)) else "the claim about the loop is malformed";
    require Qle_bool 0 rate && Qle_bool rate (step_rate c) && negb (Qle_bool 1 (step_rate c))
    else "the rate is not proved, or is not below 1";
    require negb (Qle_bool radius 0) && Reading.inside
              (map (fun i => (Some (centre i - reach i * radius), Some (centre i + reach i * radius))%Q) (seq 0 n))
                (valid_on c)
    else "the ellipsoid is empty or is not proved to lie in the box";
    require every n (fun j => Qle_bool 0 (nth j (disturbance c) 0%Q)) && Qle_bool (drift + push) (slack * radius)
    else "the ellipsoid is not proved to be invariant";
    require match tolerated c with Some s => Qle_bool 0 s && Qle_bool (drift + s * unit_push) (slack * radius) | None =>
      true end
    else "the ellipsoid is not proved to tolerate that much";
    require every n (fun i => Qle_bool (reach i * (drift + push)) (slack * nth i (in_the_limit c) 0%Q)
                              && Qle_bool (reach i * unit_push) (slack * gain c)
                                && Qle_bool (reach i * drift) (slack * gain_offset c))
    else "a bound in the limit is not proved";
    Ok tt.

  Hypotheses (Holds : holds (with_state net) proved) (Question : answers_question = true).
  Hypothesis Deep : (0 < length (layers net))%nat.
  Local Notation f := (evaluate net (stored_biases net)).
  Local Notation middle := (number_at (middle_state c)).

  Lemma both_times x u i : qtimes (n + m) both_matrices (fun j => if (j <? n)%nat then x j else u (j - n)%nat) i
    = table_times n (state_matrix c) x i + table_times m (control_matrix c) u i.
  Proof.
    unfold qtimes, both_matrices. rewrite sum_split. f_equal; apply sum_ext; [now intros j ->%Nat.ltb_lt|]. intros j _.
    destruct (Nat.ltb_spec (n + j) n); [lia|]. now replace (n + j - n)%nat with j by lia.
  Qed.

  Lemma one_step w x y : is_state net x -> is_state net y -> in_box (valid_on c) x -> in_box (valid_on c) y ->
    defined net (stored_biases net) x /\
    separation net c (stepped net c w x) (stepped net c w y) <= Q2R (upper proved) * separation net c x y.
  Proof.
    intros SX SY X Y. unfold answers_question in Question. rewrite !andb_true_iff, every_true in Question.
    destruct Question as [[[[Kinds [In1 In2]%rows_are_sound] [Out1 Out2]%rows_are_sound] Vary] Box].
    destruct (proj1 Holds (stored_biases (with_state net)) x y) as [Defined Bound]; [easy| |].
    { assert (forall x, in_box (valid_on c) x -> in_domain proved (hull proved :: union proved) x).
      { intros z Z%(Reading.inside_sound _ _ _ Box). split; [exists (hull proved); simpl; auto|].
        now destruct (input_norm proved), (output_norm proved), (around proved). }
      do 2 (split; [auto|]). intros i Fixed. destruct (Nat.lt_ge_cases i n) as [I|]; [|now rewrite SX, SY].
      now apply Vary, existsb_exists in I as (j & ? & <-%Nat.eqb_eq). }
    split; [now apply with_state_defined|]. unfold change, distance in Bound. rewrite In1, Out1 in Bound.
    destruct (input_norm proved), (output_norm proved); try easy. rewrite (norm_ext _ _ _ _ (In2 _)) in Bound.
    eapply Rle_trans; [|apply Bound]. right. apply norm_ext. intros i I. rewrite Out2, qproduct_times by easy.
    apply sum_ext. intros j J. f_equal. unfold minus at 1, stepped. fold n m.
    rewrite (proj2 (Nat.ltb_lt _ _) J), <- !both_times.
    erewrite (qtimes_linear _ _ 1 (-1) (fun j => if (j <? n)%nat then x j
      else f x (j - n)%nat) (fun j => if (j <? n)%nat then y j else f y (j - n)%nat) (minus _ _)); [lra|].
    intros k _. destruct (with_state_value net x Deep) as [X1 X2], (with_state_value net y Deep) as [Y1 Y2].
    unfold minus.
    destruct (Nat.ltb_spec k n);
      [rewrite X1, Y1 by easy|rewrite <- X2, <- Y2; fold n; replace (n + (k - n))%nat with k by lia]; lra.
  Qed.

  Hypothesis Inverse : forall i, (i < n)%nat ->
    ascending 0 n (V i) = true /\ forall d, dot (V i) (apply (weighting proved) d) = d i.

  Lemma reach_bounds x y i : (i < n)%nat -> Rabs (x i - y i) <= Q2R (state_reach i) * separation net c x y.
  Proof.
    intros [Up Inv]%Inverse. unfold answers_question in Question. rewrite !andb_true_iff in Question.
    destruct Question as [[[[_ [_ In]%rows_are_sound] _] _] _].
    enough (H : forall x y, x i - y i <= Q2R (state_reach i) * separation net c x y).
    { pose proof (H x y). pose proof (H y x).
      enough (separation net c y x = separation net c x y) by (apply abs_le; nra).
      unfold separation, norm. f_equal. apply sum_ext. intros j _. change (table_times _ _) with (qtimes n W).
      rewrite (qtimes_linear n W (-1) 0 (minus x y) x (minus y x)) by (intros; unfold minus; lra). lra. }
    clear x y. intros x y. fold (minus x y i). rewrite <- Inv, (qentry_dot _ _ _ _ Up).
    eapply Rle_trans; [apply (hoelder L2)|].
    rewrite (norm_ext _ _ _ _ (In _)). apply Rmult_le_compat_r, qlength_bounds. apply norm_nonneg.
  Qed.

  Hypothesis Values : Evaluation.all_near values (f middle).

  Lemma drift_bounds w : separation net c (stepped net c w middle) middle <= Q2R drift + norm L2 n (qtimes n W w).
  Proof.
    unfold drift, memo. set (value j := nth j values (0, 0)%Q). set (first := fun i => qtotal n _). rewrite Q2R_plus.
    set (doubt j := f middle j - Q2R (fst (value j))).
    set (second := qtimes m (qproduct n n m W (qtable (control_matrix c))) doubt).
    eapply Rle_trans; [apply (norm_triangle L2 n
      (fun i => Q2R (first i) + second i) (qtimes n W w))|apply Rplus_le_compat_r].
    - intros i _. unfold first, second. rewrite qproduct_times, qtotal_real. unfold table_times at 1. fold n.
      unfold qtimes at 1 3. one_sum.
      apply sum_ext. intros j J%Nat.ltb_lt. unfold minus, stepped. fold n m.
      rewrite J, Q2R_mult, Q2R_minus, qtotal_real.
      replace (sum (n + m) _) with (table_times n (state_matrix c) middle j + table_times m (control_matrix c)
        (fun k => Q2R (fst (value k))) j).
      + rewrite (qtimes_linear m _ 1 (-1) (f middle) (fun k => Q2R (fst (value k))) doubt)
          by (intros; unfold doubt; lra).
        change (table_times m _) with (qtimes m (qtable (control_matrix c))). unfold W, qtable, centre, number_at. lra.
      + rewrite <- both_times. apply sum_ext. intros k _. rewrite Q2R_mult. now destruct (k <? n)%nat.
    - eapply Rle_trans; [now apply (norm_triangle L2 n (fun i => Q2R (first i)) second)|].
      apply Rplus_le_compat; [apply qlength_bounds|].
      rewrite <- Rmult_1_l. apply greatest_image_bounds; [lra|]. intros j _. rewrite Rmult_1_l. apply Values.
  Qed.

  Theorem concluded_sound : concluded = Ok tt -> contraction_holds net c.
  Proof.
    unfold concluded. set (push := greatest_image n n W (fun j => nth j _ _)).
    set (unit_push := greatest_image n n W disturbed).
    intros H. step H as _. step H as [[[Biases _]%andb_prop Length%Nat.eqb_eq]%andb_prop _]%andb_prop.
    step H as [[Sign Rate]%andb_prop Below%negb_true_iff]%andb_prop. step H as [Radius%negb_true_iff Room]%andb_prop.
    step H as [Signs Invariant]%andb_prop. step H as Tolerates. step H as Limits. clear H.
    rewrite every_true in Signs, Limits.
    assert (Le : forall p q, Qle_bool p q = true -> Q2R p <= Q2R q) by (intros; now apply Qle_Rle, Qle_bool_iff).
    apply Le in Sign, Rate, Invariant. destruct (qle_spec 1 (step_rate c)) as [|Small]; [easy|]. clear Below Radius.
    autorewrite with real in Sign, Invariant, Small. set (rate := Q2R (upper proved)) in *.
    set (radius := Q2R (invariant_radius c)) in *.
    assert (Reach : forall i, 0 <= Q2R (state_reach i)) by (intros; apply qroot_above).
    assert (Inside : forall x, in_invariant net c x -> in_box (valid_on c) x).
    { intros x X. apply (Reading.inside_sound _ _ _ Room). intros i. set (g := fun i : nat => _).
      destruct (Nat.lt_ge_cases i n) as [I|]; [|now rewrite nth_overflow by now rewrite map_length, seq_length].
      rewrite (nth_indep _ _ (g O)), map_nth, seq_nth by now rewrite ?map_length, ?seq_length.
      pose proof (reach_bounds x middle i I) as Near%abs_le. specialize (Reach i). unfold in_invariant in X.
      fold radius in X.
      split; cbn [g fst snd Nat.add]; autorewrite with real; fold radius; change (Q2R (centre i)) with (middle i); nra.
      }
    split; [easy|]. split; [lra|]. split; [|split; [easy|]].
    { intros w x y SX SY X Y. destruct (one_step w x y SX SY X Y) as [? Step]. split; [easy|].
      assert (0 <= separation net c x y) by apply norm_nonneg. fold rate in Step. nra. }
    intros w x0 x State Start Withstood. set (d t := separation net c (x t) middle).
    set (pushed t := norm L2 n (qtimes n W (w t))).
    assert (Step : forall t, d t <= radius -> d (S t) <= rate * d t + Q2R drift + pushed t).
    { intros t In. destruct (one_step (w t) (x t) middle) as [_ Step]; auto.
      - destruct t; [easy|]. intros i ?%Nat.ltb_ge. cbn [x course]. unfold stepped. now rewrite H.
      - intros i ?. unfold number_at. rewrite nth_overflow; [apply Q2R_zero|]. now rewrite Length.
      - apply Inside, Rle_trans with (d t); [|easy]. apply Rle_trans with 0; [|apply norm_nonneg]. apply norm_two_le.
        split; [lra|].
        rewrite sum_zero; [lra|]. intros. unfold table_times. rewrite sum_zero; [lra|]. intros. unfold minus. lra.
      - pose proof (drift_bounds (w t)) as Drift. fold rate (d t) (pushed t) in Step, Drift.
        enough (d (S t) <= separation net c (stepped net c (w t) (x t)) (stepped net c (w t) middle)
          + separation net c (stepped net c (w t) middle) middle) by lra.
        apply norm_triangle. intros i _. unfold table_times, minus. one_sum. apply sum_ext. intros. cbn [x course].
        fold x. lra. }
    assert (Pushed : always_within net w (number_at (disturbance c)) -> forall t, pushed t <= Q2R push).
    { intros Within t. rewrite <- Rmult_1_l. apply greatest_image_bounds; [lra|]. intros j J. rewrite Rmult_1_l.
      now apply Within. }
    assert (Uniform : forall s, 0 <= s -> always_within net w (fun _ => s) -> forall t, pushed t <= s * Q2R unit_push).
    { intros s ? Within t. apply greatest_image_bounds; [easy|]. intros j J. specialize (Within t j J).
      unfold disturbed.
      destruct Withstood as [Own|(? & -> & _)];
        [destruct (tolerated c); [|destruct (qle_spec (nth j (disturbance c) 0%Q) 0)]|];
        autorewrite with real in *; try lra. specialize (Own t j J). unfold number_at in Own. lra. }
    assert (Stays : forall t, d t <= radius).
    { induction t as [|t IH]; [easy|]. specialize (Step t IH).
      enough (Q2R drift + pushed t <= (1 - rate) * radius) by nra.
      destruct Withstood as [Own|(s & E & Within)]; [specialize (Pushed Own t); lra|]. rewrite E in Tolerates.
      apply andb_prop in Tolerates as [S%Le T%Le]. autorewrite with real in S, T. specialize (Uniform _ S Within t).
      fold rate radius in T. lra. }
    assert (Ends : forall p sizes eps i, 0 < eps -> (i < n)%nat -> (forall t, pushed t <= p) ->
              Q2R (state_reach i) * (Q2R drift + p) <= (1 - rate) * sizes ->
              exists T, forall t, (T <= t)%nat -> Rabs (x t i - middle i) <= sizes + eps).
    { intros p sizes eps i E I P Large. set (limit := (Q2R drift + p) / (1 - rate)). specialize (Reach i).
      assert (Limit : (1 - rate) * limit = Q2R drift + p) by (unfold limit; field; lra).
      set (gap := Rabs (radius - limit)).
      assert (Falls : forall t, d t <= limit + rate ^ t * gap).
      { induction t as [|t IH]; [pose proof (Stays O); pose proof (Rle_abs (radius - limit)); simpl; unfold gap; lra|].
        specialize (Step t (Stays t)). specialize (P t). cbn [pow]. nra. }
      assert (0 <= Q2R (state_reach i) * gap) by (apply Rmult_le_pos, Rabs_pos; easy).
      set (k := Q2R (state_reach i) * gap) in *.
      destruct (pow_lt_1_zero rate ltac:(rewrite Rabs_pos_eq; lra) (eps / (k + 1))) as [T Late];
        [apply Rdiv_lt_0_compat; lra|].
      exists T. intros t Tiny%Late%Rabs_def2. eapply Rle_trans; [now apply reach_bounds|]. fold (d t).
      assert (eps / (k + 1) * (k + 1) = eps) by (field; lra). pose proof (pow_le rate t Sign).
      assert (k * rate ^ t <= eps) by nra.
      rewrite <- Limit in Large.
      assert (Q2R (state_reach i) * limit <= sizes) by (apply Rmult_le_reg_l with (1 - rate); lra).
      pose proof (Rmult_le_compat_l _ _ _ Reach (Falls t)). unfold k in *. lra. }
    split; [easy|]. split; [intros Within|intros s Within]; intros eps i E I;
      pose proof (Limits i I) as [[Own%Le Gain%Le]%andb_prop Offset%Le]%andb_prop; autorewrite with real in
      Own, Gain, Offset.
    - apply (Ends (Q2R push)); auto.
    - assert (0 <= s) by (eapply Rle_trans; [apply Rabs_pos|apply (Within O i I)]).
      apply (Ends (s * Q2R unit_push)); auto. fold rate in Gain, Offset. nra.
  Qed.
End Linear.

Definition read_contraction (digest : string) (net : network) (v : json) : result contraction :=
  let (n, m) := (inputs net, neurons (layer_at net (length (layers net) - 1))) in
  do _ <- record v ["digest"; "A"; "B"; "weighting"; "box"; "center"; "radius"; "rate"; "disturbance"; "tolerated";
    "ultimate";
                    "gain"; "offset"]%string [];
  do named <- text (field v "digest");
  require named == digest else "the claim is about another model";
  do A <- Plants.sized n (numbers n) (field v "A");
  do B <- Plants.sized n (numbers m) (field v "B");
  do W <- Plants.sized n (numbers n) (field v "weighting");
  do box <- Reading.read_box n (field v "box");
  do centre <- numbers n (field v "center");
  do radius <- number (field v "radius");
  do rate <- number (field v "rate");
  do sizes <- numbers n (field v "disturbance");
  do most <- Reading.nullable (field v "tolerated") None (fun v => do q <- number v; Ok (Some q));
  do limits <- numbers n (field v "ultimate");
  do gain <- number (field v "gain");
  do offset <- number (field v "offset");
  Ok (Build_contraction A B W box centre radius rate sizes most limits gain offset).

(** [lipschitz] checks the embedded certificate, for the network that it is given. *)
Definition check_contraction (digest : string) (net : network) (lipschitz : network -> json -> result claim)
    (A : answers) (certificate : json) : result contraction :=
  do _ <- record certificate ["format"; "claim"; "proof"]%string [];
  do c <- read_contraction digest net (field certificate "claim");
  do proved <- lipschitz (with_state net) (field certificate "proof");
  do V <- Directions.unweighting (inputs net) (fun _ => true) (weighting proved);
  do values <- Evaluation.evaluator A net (fun k => offset (layer_at net k)) (length (layers net)) (middle_state c);
  do _ <- concluded net c proved V values;
  Ok c.

Theorem check_contraction_sound digest net lipschitz A certificate c :
  (forall net v proved, lipschitz net v = Ok proved -> holds net proved) -> true_answers A ->
  check_contraction digest net lipschitz A certificate = Ok c -> contraction_holds net c.
Proof.
  intros Sound True H. step H as [] _. step H as read _. step H as proved Holds%Sound. step H as V Inverse.
  step H as values Near%Evaluation.evaluator_near; [|easy]. step H as [] Checks. injection H as <-.
  pose proof Checks as H. step H as Question. step H as [[[_ Deep%Nat.ltb_lt]%andb_prop _]%andb_prop Up]%andb_prop.
  clear H.
  rewrite every_true in Up. revert Checks. apply concluded_sound; try easy. intros i I. split; [auto|].
  now apply (Directions.unweighting_sound _ _ _ _ i Inverse).
Qed.
