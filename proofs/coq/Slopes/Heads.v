(** Trees for a network without its head: the counterpart of heads.py.

    A head, such as a final clip or tanh, multiplies the change of one earlier pre-activation by a gain and by a factor
    from 0 to 1. So it keeps the sign of each slope. *)

From Lip Require Export Slopes.Entries.

Section Heads.
  Variables (asked : answers) (net : network).

  (** At least the steepest slope of an activation that never falls. The kernel's enclosures have fewer places. *)
  Definition steepest (f : activation) : option Q :=
    match f with
    | Smooth c => if rising c then option_map (fun ends => fixed_point (snd ends) 256) (all_slopes asked c 256)
      else None
    | _ => Some 1%Q
    end.

  (** From output i of layer d + steps, the pre-activation of layer d on which alone it depends, and the gain. *)
  Fixpoint head_of (d steps i : nat) : option (nat * Q) :=
    let L := layer_at net (steps + d) in
    match (if (i <? neurons L)%nat then steepest (applies L i) else None), steps with
    | None, _ => None
    | Some m, O => Some (i, m)
    | Some m, S steps =>
        match filter (fun p => negb (is_exact (snd p) && vanishes (rational (snd p)))) (incoming L i) with
        | [(j, Exact w)] => option_map (fun found => (fst found, (m * w * snd found)%Q)) (head_of d steps j)
        | _ => None
        end
    end.

  (** The layers up to d, without the last activations. *)
  Definition body (d : nat) : network :=
    let L := layer_at net d in
    {| inputs := inputs net; biases_known := biases_known net; guard_bits := guard_bits net;
       layers := firstn d (layers net) ++ [Build_layer (neurons L) (incoming L) (offset L) (fun _ => Identity)] |}.

  (** From bounds on the rows of the body's question c to bounds on the outputs. Row r serves the output [served r]. *)
  Definition through_head (d : nat) (c : claim) (served : list nat) (B : steps_bounded) : steps_bounded :=
    let (rows, served) := (of_list [] (outputs c), of_list O served) in
    let heads := memo (length (outputs c)) (fun r => head_of d (length (layers net) - S d) (served r)) in
    fun k i upward =>
      match find (fun r => served r =? k)%nat (seq 0 (length (outputs c))) with
      | Some r => match heads r, rows r with
                  | Some (j, gain), [(l, stated)] =>
                      if (j =? l)%nat && negb (Qeq_bool stated 0) && Qle_bool 0 (gain / stated)
                      then option_map (fun q => gain / stated * qmax q 0)%Q (B r i upward) else None
                  | _, _ => None
                  end
      | None => None
      end.

  Hypothesis Asked : true_answers asked.

  Lemma steepest_secant f m x y : steepest f = Some m ->
    exists share, 0 <= share <= 1 /\ activated f y - activated f x = share * Q2R m * (y - x).
  Proof.
    intros H. assert (Between : forall x y, x < y -> 0 <= activated f y - activated f x <= Q2R m * (y - x)).
    { clear x y. intros x y L. destruct f as [| |c]; cbn [steepest activated] in *;
        try (injection H as <-; rewrite Q2R_one; cases; lra).
      destruct (rising c) eqn:Rises; [|easy]. destruct (all_slopes _ _ _) as [[lo hi]|] eqn:All; [|easy].
      injection H as <-.
      pose proof (fun z => all_slopes_true _ Asked c 256 lo hi z ltac:(easy) All) as True.
      pose proof (two_pos 256 ltac:(easy)) as U.
      split; [pose proof (rising_rises c x y Rises L); lra|]. apply mean_value_inequality; [lra|..].
      - intros z side _ [-> | ->]; apply True.
      - intros z _ w Right. cbn [snd]. rewrite fixed_point_real by easy. apply Rmult_le_reg_r with (1 := U).
        unfold Rdiv. rewrite Rmult_assoc, Rinv_l, Rmult_1_r by lra. apply (True z). now left. }
    set (change := _ - _). destruct (Req_dec change 0) as [->|N]; [exists 0; lra|]. exists (change / (Q2R m * (y - x))).
    assert (0 < change <= Q2R m * (y - x) \/ Q2R m * (y - x) <= change < 0) as Order.
    { unfold change in *. destruct (Rtotal_order x y) as [?%Between|[->|?%Between]]; lra. }
    rewrite Rmult_assoc. set (most := Q2R m * _) in *. assert (change / most * most = change) by (field; lra).
    split; [split; nra|lra].
  Qed.

  Definition argument (b : nat -> vector) (x : vector) (d i : nat) : R :=
    wdot (incoming (layer_at net d) i) (run net b x d) + b d i.

  Lemma head_changes b x y d : forall steps i j gain, head_of d steps i = Some (j, gain) ->
    (j < neurons (layer_at net d))%nat /\ exists share, 0 <= share <= 1 /\
      run net b y (S (steps + d)) i - run net b x (S (steps + d)) i
        = share * Q2R gain * (argument b y d j - argument b x d j).
  Proof.
    induction steps as [|steps IH]; intros i j gain H; cbn [head_of] in H;
      [set (k := (0 + d)%nat) in *|set (k := (S steps + d)%nat) in *]; cbn [run];
      destruct (Nat.ltb_spec i (neurons (layer_at net k))); try easy; destruct (steepest _) as [m|] eqn:M; try easy;
      destruct (steepest_secant _ _ (argument b x k i) (argument b y k i) M) as (share & ? & E);
        unfold argument in E at 1 2.
    { injection H as <- <-. eauto. }
    assert (Kept : forall v, wdot (incoming (layer_at net k) i) v
      = wdot (filter (fun p => negb (is_exact (snd p) && vanishes (rational (snd p))))
        (incoming (layer_at net k) i)) v).
    { clear. intros v. induction (incoming _ i) as [|[l w] r IH]; [easy|]. cbn [filter snd wdot].
      destruct (_ && _) eqn:Z; cbn [negb wdot]; [|lra]. apply andb_true_iff in Z as [<-%rational_real ->%vanishes_real].
      lra. }
    destruct (filter _ _) as [|[l [w|]] []]; try easy. destruct (head_of d steps l) as [[j' g]|] eqn:Head; [|easy].
    injection H as <- <-. apply IH in Head as (? & other & ? & Inner). split; [easy|]. exists (share * other).
    split; [nra|].
    rewrite E. unfold argument at 1 2. rewrite !Kept. cbn [wdot real_value fst snd]. rewrite !Q2R_mult.
    change (S (steps + d)) with k in Inner. apply (f_equal (Rmult (share * Q2R m * Q2R w))) in Inner. lra.
  Qed.

  Theorem through_head_true d c served B : (d < length (layers net))%nat ->
    true_steps (body d) c (row_changes (body d) c) B ->
      true_steps net c (output_changes net) (through_head d c served B).
  Proof.
    intros D H k i upward q b x y E (Biases & Pair). unfold through_head, memo, of_list in E.
    destruct (find _ _) as [r|] eqn:Found; [|easy]. apply find_some in Found as [_ Served%Nat.eqb_eq].
    rewrite Served in E.
    destruct (head_of _ _ k) as [[j gain]|] eqn:Head; [|easy].
    destruct (@nth (list (nat * Q)) r (outputs c) []) as [|[l stated] []] eqn:Row; try easy.
    destruct (Nat.eqb_spec j l) as [<-|], (Qeq_bool stated 0) eqn:Stated, (qle_spec 0 (gain / stated)) as [Sign|];
      try easy.
    destruct (B r i upward) as [p|] eqn:Bound; [|easy]. injection E as <-.
    apply (head_changes b x y) in Head as (J%Nat.ltb_lt & share & Share & Change).
    replace (S (_ + d)) with (length (layers net)) in Change by lia. unfold output_changes, minus, evaluate.
    rewrite Change.
    assert (Length : length (firstn d (layers net)) = d) by (apply firstn_length_le; lia).
    assert (Before : forall k, (k < d)%nat -> layer_at (body d) k = layer_at net k).
    { intros m M. unfold layer_at. cbn [layers body]. rewrite <- (firstn_skipn d (layers net)) at 2.
      now rewrite !app_nth1 by lia. }
    assert (Last : layer_at (body d) d = Build_layer (neurons (layer_at net d)) (incoming (layer_at net d))
                                           (offset (layer_at net d)) (fun _ => Identity)).
    { unfold layer_at at 1. cbn [layers body]. now rewrite app_nth2, Length, Nat.sub_diag by lia. }
    set (own k := if (k <=? d)%nat then b k else fun i => real_value (offset (layer_at (body d) k) i)).
    assert (Same : forall p, evaluate (body d) own p j = argument b p d j).
    { intros v. unfold evaluate. cbn [layers body]. rewrite app_length, Length, Nat.add_1_r. cbn [run]. rewrite Last.
      cbn [neurons applies incoming].
      rewrite J. unfold argument, own at 2. rewrite Nat.leb_refl. cbn [activated]. do 2 f_equal.
      enough (G : forall m, (m <= d)%nat -> run (body d) own v m = run net b v m) by auto.
      induction m; intros M; [easy|]. cbn [run]. unfold own at 2.
      now rewrite IHm, Before, (proj2 (Nat.leb_le m d)) by lia. }
    specialize (H r i upward p own x y Bound). lapply H; [clear H; intros H|].
    2: { split; [|easy]. intros Known m n. unfold own. destruct (Nat.leb_spec m d) as [[M| ->]%Nat.lt_eq_cases|];
           [..|easy];
           rewrite (Biases Known); [now rewrite Before|now rewrite Last]. }
    unfold row_changes, output_changes, apply, minus, row in H. rewrite Row in H. cbn [dot] in H. rewrite !Same in H.
    rewrite Q2R_mult, qmax_real, Q2R_zero in *. set (ratio := Q2R (gain / stated)) in *.
    destruct Pair as (_ & _ & Less & _).
    replace (Q2R gain) with (ratio * Q2R stated).
    2: { unfold ratio. rewrite Q2R_div by now apply Qeq_bool_neq. destruct (qeq_spec stated 0) as [|N]; [easy|].
         rewrite Q2R_zero in N. now field. }
    set (change := argument _ _ _ _ - _) in *. pose proof (Rmax_l (Q2R p) 0). pose proof (Rmax_r (Q2R p) 0).
    set (top := Rmax _ 0) in *.
    assert (Top : 0 <= top * (y i - x i) /\ signum upward * (Q2R stated * change) <= top * (y i - x i)) by (split; nra).
    assert (Final : share * (signum upward * (Q2R stated * change)) <= top * (y i - x i)).
    { revert Top. generalize (top * (y i - x i)) (signum upward * (Q2R stated * change)). clear - Share. intros. nra. }
    apply (Rmult_le_compat_l _ _ _ Sign) in Final. lra.
  Qed.
End Heads.
