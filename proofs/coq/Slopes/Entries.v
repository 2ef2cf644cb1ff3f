(** One entry of a table of signed slopes: the counterpart of claims/sensitivity/slopes.py.

    Its outer ends come from trees and from Lipschitz bounds, and its inner ends from pairs of points. *)

From Lip Require Export Claims.Implication Slopes.Trees.

Section Entries.
  Variable net : network.

  Definition output_changes (b : nat -> vector) (x y : vector) : vector := minus (evaluate net b y) (evaluate net b x).
  Definition row_changes (c : claim) (b : nat -> vector) (x y : vector) : vector :=
    apply (outputs c) (output_changes b x y).

  (** From the rows of a question to the outputs of which they are positive multiples. *)
  Definition by_output (c : claim) (B : steps_bounded) : steps_bounded :=
    let rows := of_list [] (outputs c) in
    fun k i upward =>
      match find (fun r => match rows r with [(l, _)] => (l =? k)%nat | _ =>
        false end) (seq 0 (length (outputs c))) with
      | Some r => match rows r with
                  | [(l, s)] => if (l =? k)%nat && negb (Qle_bool s 0) then option_map (fun q => q / s)%Q (B r i upward)
                    else None
                  | _ => None
                  end
      | None => None
      end.

  Lemma by_output_true c B : true_steps net c (row_changes c) B -> true_steps net c output_changes (by_output c B).
  Proof.
    intros H k i upward q b x y E Pair. unfold by_output, of_list in E. destruct (find _ _) as [r|]; [|easy].
    destruct (@nth (list (nat * Q)) r (outputs c) []) as [|[l s] []] eqn:Row; try easy.
    destruct (Nat.eqb_spec l k) as [->|]; [|easy].
    destruct (qle_spec s 0) as [|Sign]; [easy|]. destruct (B r i upward) as [p|] eqn:Bound; [|easy]. injection E as <-.
    specialize (H _ _ _ _ b x y Bound Pair). unfold row_changes, apply, row in *. rewrite Row in H. simpl in H.
    rewrite Q2R_div by (intros ?%Qeq_eqR; lra). rewrite Q2R_zero in Sign. apply Rmult_le_reg_r with (Q2R s); [lra|].
    field_simplify; lra.
  Qed.

  (** The sum of the magnitudes in column i. *)
  Definition column_sum (rows : list row) (i : nat) : Q :=
    fold_right (fun r sum => fold_right (fun p sum => if (fst p =? i)%nat then Qred (qabs (snd p) + sum)
      else sum) sum r) 0%Q rows.

  Lemma column_sum_bounds kind rows i v : (forall j, j <> i -> v j = 0) ->
    norm kind (length rows) (apply rows v) <= Q2R (column_sum rows i) * Rabs (v i).
  Proof.
    intros Others. apply Rle_trans with (norm L1 (length rows) (apply rows v)).
    { pose proof (norm_inf_two (length rows) (apply rows v)). pose proof (norm_two_one (length rows) (apply rows v)).
      destruct kind; lra. }
    rewrite gathered_norm. cbn. unfold id. induction rows as [|r rows IH]; cbn [gathered column_sum fold_right];
      [rewrite Q2R_zero; lra|].
    fold (column_sum rows i) (gathered L1 v rows). unfold Implication.gather.
    induction r as [|[j q] r IHr]; cbn [dot fold_right fst snd].
    - rewrite Rabs_R0. lra.
    - pose proof (Rabs_triang (Q2R q * v j) (dot r v)) as T. rewrite Rabs_mult in T.
      destruct (Nat.eqb_spec j i) as [->|E%Others]; [rewrite Q2R_red, Q2R_plus, qabs_real|rewrite E, Rabs_R0 in *]; lra.
  Qed.

  Definition lipschitz_steps (c : claim) : steps_bounded := fun r i _ =>
    if (r <? length (outputs c))%nat && existsb (Nat.eqb i) (varying c) && Qle_bool 0 (upper c)
    then Some (upper c * column_sum (weighting c) i)%Q else None.

  Lemma lipschitz_steps_true c : upper_bound_holds net c -> true_steps net c (row_changes c) (lipschitz_steps c).
  Proof.
    intros Holds r i upward q b x y E (Biases & X & Y & Less & Same). unfold lipschitz_steps in E.
    destruct (_ && _) eqn:C; [|easy]. injection E as <-.
    apply andb_true_iff in C as [[R%Nat.ltb_lt (? & I & <-%Nat.eqb_eq)%existsb_exists]%andb_true_iff
      Sign%Qle_bool_iff%Qle_Rle].
    assert (Wider : forall p, in_domain c [hull c] p -> in_domain c (hull c :: union c) p)
      by (intros p [(? & [<-|[]] & ?) ?]; split; eauto with datatypes).
    destruct (Holds b y x Biases) as [_ Bound]; [do 2 (split; [auto|]); intros j ?; symmetry; apply Same; congruence|].
    apply (Rle_trans _ _ _ (norm_entry _ _ _ r R)), abs_le in Bound. rewrite Q2R_zero in Sign.
    assert (Near : distance c y x <= Q2R (column_sum (weighting c) i) * Rabs (minus y x i))
      by (apply column_sum_bounds; intros j E%Same; unfold minus; lra).
    unfold minus in Near. rewrite Rabs_pos_eq in Near by lra. apply (Rmult_le_compat_l _ _ _ Sign) in Near.
    unfold row_changes, output_changes. rewrite Q2R_mult. destruct upward; cbn [signum]; lra.
  Qed.

  Variables (d : claim) (sources : list steps_bounded).
  Variable enclose : list Q -> result (list blur).
  Variable stars : nat -> result (list Q * list blur).  (* a point, with the outputs there *)

  Definition is_bounded (k i : nat) (upward : bool) (units bound : Q) : bool :=
    existsb (fun B => match B k i upward with Some q => Qle_bool (units * q) bound | None => false end) sources.

  (** A pair is [star, step]. The result encloses its rise over its run. *)
  Definition pair_quotient (k i : nat) (v : json) : result blur :=
    do parts <- sequence_of 2 v;
    do star <- integer 0 4294967296 (nth 0 parts Null);
    do (x, before) <- stars (Z.to_nat star);
    do step <- number (nth 1 parts Null);
    let at_ := of_list 0%Q x in
    let y := tabulate (length x) (fun j => if (j =? i)%nat then Qred (at_ j + step) else at_ j) in
    require (i <? length x)%nat && negb (Qeq_bool step 0) && admits d x && admits d y
      else "a pair lies outside the domain";
    do after <- enclose y;
    let (a, b) := (nth k after (0, 0)%Q, nth k before (0, 0)%Q) in
    Ok (Qred ((fst a - fst b) / step), Qred ((snd a + snd b) / qabs step)).

  Definition check_entry (v : json) : result slope_entry :=
    do _ <- record v ["output"; "input"; "units"; "least"; "most"; "lower"; "upper"; "pairs"]%string [];
    do k <- below (neurons (layer_at net (length (layers net) - 1))) (field v "output");
    do i <- below (inputs net) (field v "input");
    do units <- number (field v "units");
    do least <- number (field v "least");
    do most <- number (field v "most");
    do lo <- number (field v "lower");
    do hi <- number (field v "upper");
    require negb (Qle_bool units 0) else "a scale must be positive";
    require is_bounded k i true units most && is_bounded k i false units (- least) && Qle_bool most hi &&
      Qle_bool (- least) hi
      else "the ends of a slope are not proved";
    do pairs <- list_of (pair_quotient k i) (field v "pairs");
    require Qle_bool lo 0 || existsb (fun e => Qle_bool lo (units * (qabs (fst e) - snd e))) pairs
      else "no pair attains the lower bound of an entry";
    Ok {| of_output := k; in_input := i; units := units; least_slope := least; most_slope := most;
          steepest_lower := lo; steepest_upper := hi; never_falls := Qle_bool 0 least; never_rises := Qle_bool most 0;
          does_fall := existsb (fun e => negb (Qle_bool 0 (fst e + snd e))) pairs;
          does_rise := existsb (fun e => negb (Qle_bool (fst e - snd e) 0)) pairs |}.

  Let stored k i := real_value (stored_biases net k i).
  Hypotheses (Sources : Forall (true_steps net d output_changes) sources) (Convex : union d = []).
  Hypothesis Enclose : forall x l, enclose x = Ok l -> all_near l (evaluate net stored (reals x)).
  Hypothesis Stars : forall p x l, stars p = Ok (x, l) -> enclose x = Ok l.

  Lemma is_bounded_true k i upward units bound b x y : is_bounded k i upward units bound = true -> 0 < Q2R units ->
    raises net d i b x y -> signum upward * (Q2R units * (output_changes b x y k / (y i - x i))) <= Q2R bound.
  Proof.
    intros (B & I%(proj1 (Forall_forall _ _) Sources) & H)%existsb_exists Sign Pair.
    destruct (B k i upward) eqn:E; [|easy].
    specialize (I _ _ _ _ _ _ _ E Pair). apply Qle_bool_iff, Qle_Rle in H. rewrite Q2R_mult in H.
    destruct Pair as (_ & _ & _ & ? & _).
    set (slope := _ / _). replace (output_changes b x y k) with (slope * (y i - x i)) in I
      by (unfold slope; field; lra).
    assert (signum upward * slope <= Q2R q) by nra. nra.
  Qed.

  Lemma pair_quotient_true k i v e : pair_quotient k i v = Ok e ->
    exists x y, raises net d i stored x y /\ near e (output_changes stored x y k / (y i - x i)).
  Proof.
    intros H. step H as parts _. step H as star _. step H as [x before] Before%Stars%Enclose. step H as step _.
    cbv zeta in H. set (y := tabulate _ _) in H. step H as C. step H as after After%Enclose. injection H as <-.
    rewrite !andb_true_iff, negb_true_iff in C. destruct C as [[[I Step] X%admits_sound] Y%admits_sound].
    unfold own_boxes in *. rewrite Convex in X, Y. pose proof (Qeq_bool_neq _ _ Step) as Q.
    destruct (qeq_spec step 0) as [|N]; [easy|]. rewrite Q2R_zero in N.
    assert (Moved : reals y i = reals x i + Q2R step)
      by (unfold y; now rewrite reals_tabulate, I, Nat.eqb_refl, Q2R_red, Q2R_plus).
    assert (Same : forall j, j <> i -> reals x j = reals y j).
    { intros j J%Nat.eqb_neq. unfold y. rewrite reals_tabulate, J. destruct (Nat.ltb_spec j (length x)); [easy|].
      unfold reals. now rewrite nth_overflow, Q2R_zero. }
    assert (Near : near (Qred ((fst (nth k after (0, 0)%Q) - fst (nth k before (0, 0)%Q)) / step),
                         Qred ((snd (nth k after (0, 0)%Q) + snd (nth k before (0, 0)%Q)) / qabs step))
                        (output_changes stored (reals x) (reals y) k / Q2R step)).
    { pose proof (Rabs_pos_lt _ N). generalize (Before k) (After k). unfold near, output_changes, minus. cbn [fst snd].
      intros A B.
      rewrite !Q2R_red, !Q2R_div, qabs_real, Q2R_minus, Q2R_plus
        by (easy || intros E%Qeq_eqR; rewrite qabs_real, Q2R_zero in E; lra).
      unfold Rdiv. rewrite <- Rmult_minus_distr_r. apply abs_mul_le; [rewrite abs_le in *; lra|].
      rewrite Rabs_inv. lra. }
    destruct (Rlt_dec 0 (Q2R step)); [exists (reals x), (reals y)|exists (reals y), (reals x)];
      (split; [repeat (split; [easy || lra|]); intros; rewrite Same; easy|]); rewrite Moved;
      match goal with |- near _ ?v => replace v with (output_changes stored (reals x) (reals y) k / Q2R step);
        [exact Near|] end;
      unfold output_changes, minus; field; lra.
  Qed.

  Theorem entry_sound v e : check_entry v = Ok e -> entry_holds net d e.
  Proof.
    intros H. step H as _ _. step H as k _. step H as i _. step H as units _. step H as least _. step H as most _.
    step H as lo _. step H as hi _. step H as Units. step H as Ends. step H as pairs Pairs. step H as Attained.
    injection H as <-. destruct (qle_spec units 0) as [|Sign%Rnot_le_lt]; [easy|]. rewrite Q2R_zero in Sign.
    rewrite !andb_true_iff, !Qle_bool_iff in Ends. destruct Ends as [[[Most Least] A%Qle_Rle] B%Qle_Rle].
    rewrite Q2R_opp in B.
    assert (Outer : forall b x y, raises net d i b x y ->
              0 < y i - x i /\ Q2R least <= Q2R units * (output_changes b x y k / (y i - x i)) <= Q2R most).
    { intros b x y Pair. apply (is_bounded_true _ _ _ _ _ b x y) in Most, Least; auto. rewrite Q2R_opp in Least.
      destruct Pair as (_ & _ & _ & ? & _). cbn [signum] in *. lra. }
    assert (Inner : forall test, existsb test pairs = true -> exists e x y, test e = true /\
      raises net d i stored x y /\
              Rabs (output_changes stored x y k / (y i - x i) - Q2R (fst e)) <= Q2R (snd e)).
    { intros test (e & I & T)%existsb_exists. step Pairs as items _. apply each_ok in Pairs. clear Attained.
      induction Pairs as [|? ? ? ? (x & y & ?)%pair_quotient_true]; [easy|].
      destruct I as [->|]; [now exists e, x, y|auto]. }
    assert (Quotient : forall rise run, 0 < run -> rise = rise / run * run) by (intros; field; lra).
    unfold entry_holds, in_every_pair, in_some_pair, slope_of, output_changes, minus in *. cbn -[Qle_bool existsb].
    split; [intros b x y [_ ?]%Outer; rewrite abs_le; lra|]. split; [|split; [|split; [|split]]].
    - apply orb_true_iff in Attained as [L%Qle_bool_iff%Qle_Rle|(e & x & y & L%Qle_bool_iff%Qle_Rle & Pair &
        Near)%Inner].
      + left. now rewrite <- Q2R_zero.
      + right. exists stored, x, y. split; [easy|]. rewrite Q2R_mult, Q2R_minus, qabs_real in L.
        eapply Rle_trans; [apply L|].
        rewrite Rabs_mult, (Rabs_pos_eq (Q2R units)) by lra. apply Rmult_le_compat_l; [lra|]. clear - Near. cases; lra.
    - intros L%Qle_bool_iff%Qle_Rle b x y [Run [? _]]%Outer. rewrite Q2R_zero in L. rewrite (Quotient (_ - _) _ Run).
      apply Rmult_le_pos; [nra|lra].
    - intros L%Qle_bool_iff%Qle_Rle b x y [Run [_ ?]]%Outer. rewrite Q2R_zero in L. rewrite (Quotient (_ - _) _ Run).
      set (slope := _ / _) in *. assert (slope <= 0) by nra. nra.
    - intros (e & x & y & L & Pair & Near%abs_le)%Inner. exists stored, x, y. split; [easy|].
      apply Outer in Pair as [Run _].
      destruct (qle_spec 0 (fst e + snd e)) as [|N]; [easy|]. autorewrite with real in N.
      rewrite (Quotient (_ - _) _ Run).
      set (slope := _ / _) in *. nra.
    - intros (e & x & y & L & Pair & Near%abs_le)%Inner. exists stored, x, y. split; [easy|].
      apply Outer in Pair as [Run _].
      destruct (qle_spec (fst e - snd e) 0) as [|N]; [easy|]. autorewrite with real in N.
      rewrite (Quotient (_ - _) _ Run).
      set (slope := _ / _) in *. nra.
  Qed.
End Entries.
