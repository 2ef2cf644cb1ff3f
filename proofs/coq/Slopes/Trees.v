(** A tree that encloses the whole Jacobian: the counterpart of kernel/slopes.py.

    The proof states the hull of its leaves, in last places, and each leaf must stay within that. *)

From Lip Require Export Statements.Slopes Slopes.Signs Rules.Linear Claims.Segments Rules.Tree.

Definition signum (upward : bool) : R := if upward then 1 else -1.

(** At most so many times the step in input i, for row r of the outputs, upward or downward. *)
Definition steps_bounded := nat -> nat -> bool -> option Q.

Section Trees.
  Variable P : problem.
  Variable ends : nat -> nat -> bool -> Z.  (* per row and direction, above the entry, or above its negative *)
  Variable column : nat -> nat * Q.  (* direction j raises only this input, by so much *)

  Definition columns_of : nat -> nat * Q :=
    of_list (O, 0%Q) (flat_map (fun i => match weight P 0 i with [(_, Exact q)] => [(i, q)] | _ =>
      [] end) (seq 0 (width P 0))).

  Definition columns_hold : bool :=
    every (dimension P) (fun j => let (i, q) := column j in
      (i <? width P 0)%nat && negb (Qle_bool q 0) &&
      every (width P 0) (fun l => if (l =? i)%nat
                                  then match weight P 0 l with [(m, Exact p)] => (m =? j)%nat && Qeq_bool p q | _ =>
                                    false end
                                  else forallb (fun p => negb (fst p =? j)%nat) (weight P 0 l))).

  (** centre ± spread, cut off at 0 where a sign cannot occur. *)
  Definition within_ends (signs : masks) (r : nat) (centre spread : nat -> Z) : bool :=
    every (dimension P) (fun j =>
      let '(i, c, s) := (fst (column j), centre j, spread j) in
      ((c + s <=? ends r j true) || negb (fst signs i) && (0 <=? ends r j true))%Z &&
      ((s - c <=? ends r j false) || negb (snd signs i) && (0 <=? ends r j false))%Z).

  Definition slope_rule : region -> json -> result (list region) :=
    let (positive, negative) := (signed_support P 1, signed_support P (-1)) in
    fun X node =>
      do rule <- text (field node "rule");
      if (rule == "linear") || (rule == "interval") then
        do _ <- record node ["rule"%string] [];
        require is_empty P X || every (width P (depth P)) (fun r =>
                  let E := gradient P (rule == "linear") (all_outputs P) X r in
                  within_ends (possible_signs P positive negative X r) r (centre E) (spread E))
          else "a leaf's slopes reach beyond the stated ends";
        Ok []
      else if rule == "empty" then do _ <- empty P X node; Ok []
      else subregions P X node rule.

  Hypotheses (WF : well_formed P) (Columns : columns_hold = true).
  Local Notation u := (two (bits P)).

  Lemma column_tangent j : (j < dimension P)%nat -> (fst (column j) < width P 0)%nat /\ 0 < Q2R (snd (column j)) /\
    forall l, (l < width P 0)%nat -> input_tangent P (axis j 1) l = if (l =? fst (column j))%nat
      then Q2R (snd (column j)) else 0.
  Proof.
    intros J%(proj1 (every_true _ _) Columns). destruct (column j) as [i q]. cbn [fst snd].
    apply andb_true_iff in J as [[I%Nat.ltb_lt Sign]%andb_true_iff Rows]. split; [easy|].
    split; [rewrite <- Q2R_zero; destruct (qle_spec q 0); [easy|lra]|]. intros l L%(proj1 (every_true _ _) Rows).
    unfold input_tangent, axis, set. destruct (l =? i)%nat.
    - destruct (weight P 0 l) as [|[m [p|]] []]; try easy. apply andb_true_iff in L as [E ?%Qeq_bool_iff%Qeq_eqR].
      simpl. rewrite E. lra.
    - induction (weight P 0 l) as [|[m w] r IH]; [easy|]. apply andb_true_iff in L as [E%negb_true_iff ?%IH].
      simpl in *. rewrite E. lra.
  Qed.

  Lemma axis_short kind n j : norm kind n (axis j 1) <= 1.
  Proof.
    assert (norm L1 n (axis j 1) <= 1).
    { unfold axis, set. cbn [norm]. destruct (Nat.lt_ge_cases j n) as [J|].
      - rewrite (sum_single _ _ j J), Nat.eqb_refl, Rabs_R1; [lra|]. intros i _ ->%Nat.eqb_neq. apply Rabs_R0.
      - rewrite sum_zero; [lra|]. intros i ?. destruct (Nat.eqb_spec i j); [lia|apply Rabs_R0]. }
    pose proof (norm_inf_two n (axis j 1)). pose proof (norm_two_one n (axis j 1)). destruct kind; lra.
  Qed.

  Lemma within_ends_true G X s r j c d upward : lies_in P G X s -> st s = axis j 1 -> (j < dimension P)%nat ->
    (r < width P (depth P))%nat -> within_ends (possible_signs P (signed_support P 1) (signed_support P (-1)) X r) r c d
      = true ->
    Rabs (se s (depth P) r * u - IZR (c j)) <= IZR (d j) ->
      signum upward * se s (depth P) r * u <= IZR (ends r j upward).
  Proof.
    intros L T J R Within Near%abs_le. apply (fun H => proj1 (every_true _ _) H j J), andb_true_iff in Within
      as [Up Down].
    destruct (column_tangent j J) as (_ & Q & Tangent). pose proof (two_pos _ (bits_nonneg P WF)).
    pose proof (signs_possible P _ _ X G s WF L eq_refl eq_refl (signum upward) r R) as Signs.
    set (M := possible_signs _ _ _ _ _) in *.
    assert (Inputs : forall l, (l < width P 0)%nat -> se s O l = if (l =? fst (column j))%nat then Q2R (snd (column j))
      else 0).
    { intros l Hl. assert (U : is_unit P 0 l) by (split; [lia|easy]).
      pose proof (slope_phase _ _ _ _ L _ _ U (inputs_plain P l WF)) as One.
      rewrite inputs_straight in One by easy. rewrite (e_sloped _ _ _ _ L), (w_linear _ _ _ _ L), One, <- Tangent, <- T
        by easy. apply Rmult_1_l. }
    destruct upward; [clear Down; rename Up into Side|clear Up; rename Down into Side]; cbn [signum] in *;
      apply orb_true_iff in Side as [B%Z.leb_le%IZR_le|[No%negb_true_iff B%Z.leb_le%IZR_le]%andb_true_iff];
      autorewrite with real in B; try lra;
      (lapply Signs; [nra|]; intros l ->%Inputs; destruct (Nat.eqb_spec l (fst (column j))) as [->|]; split; intros;
        congruence || lra).
  Qed.

  Theorem slopes_within X nodes z s r j upward : walk slope_rule X nodes = Ok tt -> generic P z s (axis j 1) ->
    (j < dimension P)%nat -> (r < width P (depth P))%nat -> contains P X z ->
    signum upward * output P s (axis j 1) r * u <= IZR (ends r j upward).
  Proof.
    intros H Gen J R. revert H. apply (walk_settles _
      (fun X => contains P X z -> signum upward * output P s (axis j 1) r * u <= IZR (ends r j upward))). clear X.
      intros X node cases H Cases Inside.
    pose proof (generic_point _ _ _ _ Gen) as Point. step H as rule _. destruct (_ || _); [|destruct (rule == "empty")].
    - destruct (generic_state P (all_outputs P) X z s _ WF Gen Inside) as (S & L & _ & T & _ & Same);
        [split; [apply axis_short|easy]|]. rewrite <- (Same r R). clear Same.
      step H as _ _. step H as [Empty|Rows]%orb_true_iff.
      { apply some_true in Empty as (k & K & (i & I & [Ranged ?%Z.ltb_lt%IZR_lt]%andb_true_iff)%some_true).
        destruct (z_range P _ X S L k i); [split; lia|easy|lra]. }
      apply (within_ends_true _ _ _ _ _ _ _ _ L T J R (proj1 (every_true _ _) Rows r R)).
      destruct (gradient_encloses P WF (rule == "linear") _ X S r L) as [Radius Near].
      set (E := gradient _ _ _ _ _) in *.
      assert (Single : forall g, inner (dimension P) g (axis j 1) = IZR (g j)).
      { intros. unfold axis, set. rewrite (inner_single _ _ _ j J), Nat.eqb_refl; [lra|]. intros i ->%Nat.eqb_neq. lra.
        }
      unfold row_value, leeway, weighed in Near. rewrite T, Single, (sum_single _ _ r R), (sum_single _ _ j J) in Near.
      + unfold axis at 2, set in Near. cbn [goal_row all_outputs] in Near.
        rewrite !Nat.eqb_refl, Rabs_R1, Rmult_1_l, Rmult_1_r in Near.
        eapply Rle_trans; [apply Near|]. unfold spread. rewrite plus_IZR, ztotal_real.
        apply Rplus_le_compat_r, total_le. intros g.
        rewrite Single, abs_IZR. lra.
      + unfold axis, set. intros i _ ->%Nat.eqb_neq. rewrite Rabs_R0. lra.
      + cbn. intros i _ ->%not_eq_sym%Nat.eqb_neq. simpl. lra.
    - step H as ? Empty. now apply (empty_sound P z) in Empty.
    - apply (subregions_keep P z WF Point) in H as (Y & ? & ?); eauto.
  Qed.
End Trees.

Definition read_ends (rows dimension : nat) (v : json) : result (nat -> nat -> Z) :=
  do lists <- sequence_of rows v;
  do lists <- each (fun v => do items <- sequence_of dimension v;
                             each (fun n => match n with Integer n => Ok n | _ =>
                               Rejected "an integer is expected" end) items) lists;
  Ok (of_list (fun _ => 0%Z) (map (of_list 0%Z) lists)).

(** A tree for the question c. The result is in the network's own units. *)
Definition check_slopes (asked : answers) (net : network) (c : claim) (tree : json) : result steps_bounded :=
  do A <- read_arithmetic net (field tree "arithmetic");
  do P <- pose asked net c A;
  do X <- root P;
  let (rows, column) := (length (outputs c), columns_of P) in
  do above <- read_ends rows (dimension P) (field tree "above");
  do below <- read_ends rows (dimension P) (field tree "below");
  let ends r j (upward : bool) := if upward then above r j else below r j in
  require columns_hold P column else "signed slopes need a positive scale for each input";
  do _ <- walk (slope_rule P ends column) X (field tree "nodes");
  let direction := memo (inputs net) (fun i => find (fun j => fst (column j) =? i)%nat (seq 0 (dimension P))) in
  Ok (fun r i upward =>
    if (r <? rows)%nat
    then option_map (fun j => scale (for_outputs A - exponent A 0 i)
      (fixed_point (ends r j upward) (bits P) / snd (column j))) (direction i)
    else None).

Definition true_steps (net : network) (d : claim) (change : (nat -> vector) -> vector -> vector -> vector) (B :
  steps_bounded) : Prop :=
  forall r i upward q b x y, B r i upward = Some q -> raises net d i b x y ->
    signum upward * change b x y r <= Q2R q * (y i - x i).

Theorem slopes_sound asked net c tree B : true_answers asked -> check_slopes asked net c tree = Ok B ->
  true_steps net c (fun b x y => apply (outputs c) (minus (evaluate net b y) (evaluate net b x))) B.
Proof.
  intros True H r i upward q b x y E (Biases & X & Y & Less & Same). step H as A _.
  step H as P Poses%(pose_sound _ _ _ _ _ True).
  step H as whole Root. step H as above _. step H as below _. step H as Columns. step H as [] Walk. injection H as <-.
  pose proof (posed_well _ _ _ _ Poses) as WF. destruct (Nat.ltb_spec r (length (outputs c))) as [R|]; [|easy].
  unfold memo in E.
  destruct (find _ _) as [j|] eqn:Found; [|easy]. apply find_some in Found as [[_ J]%in_seq I%Nat.eqb_eq].
  injection E as <-.
  destruct (column_tangent P _ Columns j J) as (_ & Sign & Tangent). rewrite I in Tangent.
  set (w := snd (columns_of P j)) in *.
  set (top := if upward then above r j else below r j). pose proof (two_pos _ (bits_nonneg P WF)) as U.
  pose proof (fun z Point => root_contains P z WF Point _ Root) as Whole.
  assert (Single : forall v, sum (length (outputs c)) (fun l => axis r (signum upward) l * v l) = signum upward * v r).
  { intros. unfold axis, set. rewrite (sum_single _ _ r R), Nat.eqb_refl; [easy|]. intros l _ ->%Nat.eqb_neq. lra. }
  apply Rmult_le_reg_r with (power (- for_outputs A)); [apply power_pos|]. rewrite <- Single. eapply Rle_trans;
    [apply (segment_bound net c A P whole b y x _ (axis j 1) ((y i - x i) * power (- exponent A 0 i) / Q2R w)
      (IZR top / two (bits P))); auto|].
  - apply Rle_mult_inv_pos; [|easy]. pose proof (power_pos (- exponent A 0 i)). nra.
  - intros l ->%Tangent. unfold minus, scaled_input. destruct (Nat.eqb_spec l i) as [->|<-%Same]; field; lra.
  - intros z s Gen. rewrite Single. apply Rmult_le_reg_r with (1 := U). unfold Rdiv.
    rewrite (Rmult_assoc (IZR _)), Rinv_l, Rmult_1_r by lra.
    apply (slopes_within P _ _ WF Columns _ _ z s r j upward Walk Gen J);
      [now rewrite (posed_width _ _ _ _ Poses)|apply Whole, Gen].
  - rewrite scale_real, Q2R_div, fixed_point_real, power_minus by (auto using bits_nonneg; intros Z%Qeq_eqR;
      rewrite Q2R_zero in Z; lra).
    right. transitivity ((y i - x i) * power (- exponent A 0 i) / Q2R w * (IZR top / two (bits P))
                         * (power (for_outputs A) * power (- for_outputs A))); [rewrite power_cancel|]; lra.
Qed.
