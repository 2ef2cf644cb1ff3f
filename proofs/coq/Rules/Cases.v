(** Inner nodes of a proof: the counterpart of branching.py. A bound on every child is a bound on the parent. *)

From Lip Require Export Rules.Ranges Rules.Farkas Rules.Convexity.

Definition case := (goal * region)%type.

Definition replace (X : region) (k i : nat) (r : range) : region := set X k (set (X k) i r).

Section Children.
  Variables (P : problem) (G : goal) (X : region) (node : json).

  Definition split : result (list case) :=
    do (k, i) <- read_unit P (below (size P) (field node "unit"));
    let r := X k i in
    let halves lower upper :=
      Ok [(G, refine P no_hints (replace X k i lower)); (G, refine P no_hints (replace X k i upper))] in
    match k with
    | O =>
        require ranged P k i else "only a bounded input splits";
        let cut := down (low r + high r) 1 in
        halves (Build_range (low r) cut (least r) (most r)) (Build_range cut (high r) (least r) (most r))
    | _ =>
        require relu P k i && (least r <? most r)%Z else "only an open ReLU splits";
        halves (Build_range (low r) 0 0 0) (Build_range 0 (high r) (one P) (one P))
    end.

  Definition read_hints : result hints :=
    let n := size P in
    do units <- sequence (field node "units");
    do units <- each (below n) units;
    let places := combine units (map (fun p => Z.of_nat (S p)) (seq 0 (length units))) in
    require ascending 0 n places else "the hinted units must be in increasing order";
    let place := combination n 1 (fun _ => 1%Z) (fun _ => places) in
    let start := memo (S (depth P)) (first P) in
    do bounds <- sequence (field node "bounds");
    do bounds <- each (fun bound =>
      do parts <- sequence_of 3 bound;
      do j <- below n (nth 0 parts Null);
      do side <- text (nth 1 parts Null);
      require (side == "low") || (side == "high") else "a side is low or high";
      do given <- sequence_of (length units) (nth 2 parts Null);
      do given <- each (fun v => do s <- integer (-8192) 8192 v; Ok (Some (Z.shiftl s (bits P - 12)))) given;
      let given := of_list None (None :: given) in
      Ok (j, side == "high", fun k i => given (Z.to_nat (place (start k + i)%nat)))) bounds;
    let latest := rev_append bounds [] in
    Ok (fun k i side => let j := (start k + i)%nat in
                        option_map snd (find (fun b => (fst (fst b) =? j)%nat && eqb (snd (fst b)) side) latest)).

  Definition lines : result (list case) := do H <- read_hints; Ok [(G, refine P H X)].

  Definition flatten (Y : region) (choice : nat * nat * Z) : region :=
    let '(k, i, phase) := choice in
    let s := if (phase =? 0)%Z then 0%Z else one P in replace Y k i (Build_range 0 0 s s).

  Definition flat : result (list case) :=
    do (top, pinned) <- excess P X (field node "multipliers");
    do phases <- mapping (field node "phases");
    do chosen <- each (fun p => do (k, i) <- read_unit P (index (size P) (fst p));
                                do phase <- integer 0 1 (snd p);
                                require Qle_bool top 0 && pinned k i
                                  else "the multipliers do not show that a unit is flat";
                                Ok (k, i, phase)) phases;
    Ok [(G, refine P no_hints (fold_left flatten chosen X))].

  (** Row 0 plus or minus each of the next n rows. *)
  Fixpoint signed (n : nat) : list (nat -> Z) :=
    match n with
    | O => [goal_row G 0]
    | S m => flat_map (fun y => [memo (width P (depth P)) (fun i => y i + goal_row G n i)%Z;
                                 memo (width P (depth P)) (fun i => y i - goal_row G n i)%Z]) (signed m)
    end.

  Definition single (y : nat -> Z) : case := (Build_goal 1 (fun _ => y) (fun _ => None), X).

  Definition rows : result (list case) :=
    require (0 <? count G)%nat else "the goal has no rows";
    match norm_out P with
    | Linf => Ok (map (fun r => single (goal_row G r)) (seq 0 (count G)))
    | L1 => require (count G <=? 16)%nat else "too many outputs to be taken row by row";
      Ok (map single (signed (count G - 1)))
    | L2 => Rejected "these outputs cannot be taken row by row"
    end.

  Definition fixing (f : nat -> option Z) : case := (Build_goal (count G) (goal_row G) f, X).

  Definition direction : result (list case) :=
    do i <- below (dimension P) (field node "index");
    match norm_in P, fixed G i with
    | Linf, None => Ok [fixing (set (fixed G) i (Some (-1)%Z)); fixing (set (fixed G) i (Some 1%Z))]
    | _, _ => Rejected "only a free side of the cube splits"
    end.

  Definition vertex (i : nat) (sign : Z) : case := fixing (set (fun _ => Some 0%Z) i (Some sign)).

  Definition vertices : result (list case) :=
    match norm_in P, dimension P with
    | L1, S _ => Ok (flat_map (fun i => [vertex i (-1); vertex i 1]) (seq 0 (dimension P)))
    | _, _ => Rejected "only the ball of the 1 norm has these vertices"
    end.

  Definition children (rule : string) : result (list case) :=
    let having keys (r : unit -> result (list case)) := do _ <- record node ("rule" :: "cases" :: keys)%string [];
      r tt in
    if rule == "direction" then having ["index"%string] (fun _ => direction) else
    require every (dimension P) (fun j => if fixed G j then false else true)
      else "a rule must come before the cases of the direction";
    if rule == "split" then having ["unit"%string] (fun _ => split)
    else if rule == "lines" then having ["units"; "bounds"]%string (fun _ => lines)
    else if rule == "flat" then having ["multipliers"; "phases"]%string (fun _ => flat)
    else if rule == "rows" then having [] (fun _ => rows)
    else if rule == "vertices" then having [] (fun _ => vertices)
    else Rejected "there is no such rule".
End Children.

Section Soundness.
  Variables (P : problem) (z : nat -> vector) (bound : R).
  Hypotheses (WF : well_formed P) (Point : point P z).

  Definition output (t : vector) : vector := tangent P z (input_tangent P t) (depth P).

  (** If the case contains the point z, its goal is bounded there. *)
  Definition settles (c : case) : Prop :=
    contains P (snd c) z -> forall t, in_face P (fst c) t -> goal_value P (fst c) (output t) <= bound.

  Definition covers (G : goal) (X : region) (r : result (list case)) : Prop :=
    forall cs, r = Ok cs -> (forall c, In c cs -> settles c) -> settles (G, X).

  Lemma output_linear a b u v t : (forall j, (j < dimension P)%nat -> t j = a * u j + b * v j) ->
    forall i, (i < width P (depth P))%nat -> output t i = a * output u i + b * output v i.
  Proof.
    intros H i Hi. apply tangent_linear; [easy| |easy]. intros j Hj. unfold input_tangent. rewrite <- dot_linear.
    apply weight_ext; auto. split; [lia|easy].
  Qed.

  Lemma output_convex G : convex (dimension P) (fun t => goal_value P G (output t)).
  Proof. intros u v w l b Hl H. apply goal_convex with l; [easy|]. now apply output_linear. Qed.

  Lemma replace_contains X k i r : contains P X z -> fits P k i r (z k i) -> contains P (replace X k i r) z.
  Proof.
    intros C F l j U. unfold replace, set.
    destruct (Nat.eqb_spec l k) as [->|]; [destruct (Nat.eqb_spec j i) as [->|]|]; auto.
  Qed.

  Lemma split_covers G X node : covers G X (split P G X node).
  Proof.
    intros cs H S C. step H as [k i] U%read_unit_ok. destruct (C k i U) as [Ph Range]. simpl in C, Ph, Range.
    assert (Half : forall r, In (G, refine P no_hints (replace X k i r)) cs -> fits P k i r (z k i) ->
                     forall t, in_face P G t -> goal_value P G (output t) <= bound).
    { intros r I F. apply (S _ I). now apply refine_contains, replace_contains. }
    pose proof (one_pos P WF). pose proof (two_pos _ (bits_nonneg P WF)). destruct k; step H as A; injection H as <-.
    - specialize (Range A). destruct (Rle_dec (z O i * two (bits P)) (IZR (down (low (X O i) + high (X O i)) 1)));
        (eapply Half; [left + (right; left); reflexivity|split; [exact Ph|intros _; simpl; lra]]).
    - apply andb_true_iff in A as [R _]. destruct (Rle_dec (z (Datatypes.S k) i) 0);
        (eapply Half; [left + (right; left); reflexivity|]; split; [|intros ?%Range; simpl; nra];
         unfold phase_fits, slopes_shaped; simpl; repeat split; auto; (lia || lra)).
  Qed.

  Lemma lines_covers G X node : covers G X (lines P G X node).
  Proof. intros cs H S C. step H as h _. injection H as <-. apply (S _ (or_introl eq_refl)). now apply refine_contains.
  Qed.

  Lemma flat_covers G X node : covers G X (flat P G X node).
  Proof.
    intros cs H S C. step H as [top pinned] E. step H as phases _. step H as chosen All%each_ok. injection H as <-.
    apply (S _ (or_introl eq_refl)), refine_contains; auto. apply (excess_sound _ _ _ _ _ z) in E as [_ Pin]; auto.
    clear S. simpl in C. revert X C. induction All as [|p c ? ? H _ IH]; intros X C; [easy|]. apply IH.
    step H as [k i] _. step H as phase _. step H as [T Pi]%andb_true_iff. injection H as <-.
    destruct (qle_spec top 0) as [Le|]; [rewrite Q2R_zero in Le|easy]. destruct (Pin k i Le Pi) as [R Z].
    apply replace_contains; [easy|]. rewrite Z. split; [|intros _; simpl; lra].
    unfold phase_fits, slopes_shaped. simpl. destruct (phase =? 0)%Z; repeat split; auto; lra.
  Qed.

  Definition paired (y : nat -> Z) (e : vector) : R := sum (width P (depth P)) (fun i => IZR (y i) * e i).

  (** The ball is symmetric, so a bound on a signed value is a bound on its magnitude. *)
  Lemma single_magnitude X y t : settles (single X y) -> contains P X z -> norm (norm_in P) (dimension P) t <= 1 ->
    Rabs (paired y (output t)) <= bound.
  Proof.
    intros S C Ball. assert (Up : forall t, norm (norm_in P) (dimension P) t <= 1 -> paired y (output t) <= bound)
      by (intros; now apply (S C)).
    pose proof (Up t Ball). enough (- paired y (output t) <= bound) by (cases; lra).
    eapply Rle_trans; [|apply (Up (fun j => - t j))].
    - unfold paired. one_sum. apply sum_le. intros i Hi.
      rewrite (output_linear (-1) 0 t t (fun j => - t j)); intros; easy || lra.
    - eapply Rle_trans; [|apply Ball]. apply norm_monotone. intros. rewrite Rabs_Ropp. lra.
  Qed.

  Lemma signed_attains G e n : exists y, In y (signed P G n) /\ norm L1 (S n) (row_value P G e) <= Rabs (paired y e).
  Proof.
    induction n as [|n (y & I & B)]; [exists (goal_row G 0); simpl; unfold row_value, paired; intuition lra|].
    change (norm L1 (S (S n)) ?x) with (norm L1 (S n) x + Rabs (x (S n))). set (o := row_value P G e (S n)).
    destruct (Rle_dec 0 (paired y e * o)); eexists; (split; [apply in_flat_map; exists y; split; [easy|]|]);
      [now left| |now right; left|]; unfold memo.
    - replace (paired (fun i => _) e) with (paired y e + o); [revert B; cases; nra|].
      unfold paired, o, row_value. one_sum. apply sum_ext. intros. rewrite plus_IZR. lra.
    - replace (paired (fun i => _) e) with (paired y e - o); [revert B; cases; nra|].
      unfold paired, o, row_value. one_sum. apply sum_ext. intros. rewrite minus_IZR. lra.
  Qed.

  Lemma rows_covers G X : covers G X (rows P G X).
  Proof.
    intros cs H S C t [Ball _]. step H as Some%Nat.ltb_lt. eapply Rle_trans; [apply goal_norm|]. simpl fst.
    destruct (norm_out P); [|easy|step H as _]; injection H as <-.
    - assert (B : forall r, (r < count G)%nat -> Rabs (row_value P G (output t) r) <= bound).
      { intros r Hr. apply (single_magnitude X); auto. apply S, (in_map (fun r => single X (goal_row G r))), in_seq.
        lia. }
      apply norm_inf_le. split; [|easy]. eapply Rle_trans; [apply Rabs_pos|apply B, Some].
    - destruct (signed_attains G (output t) (count G - 1)) as (y & I & B).
      replace (Datatypes.S (count G - 1)) with (count G) in B by lia.
      eapply Rle_trans; [apply B|]. apply (single_magnitude X); auto. now apply S, in_map.
  Qed.

  Lemma direction_covers G X node : covers G X (direction P G X node).
  Proof.
    intros cs H S C t [Ball Fixed]. step H as i Hi%below_ok. destruct (norm_in P) eqn:K, (fixed G i); try easy.
    injection H as <-. apply norm_inf_le in Ball as [_ Cube].
    assert (Side : forall c, Rabs (IZR c) <= 1 ->
      in_face P (fst (fixing G X (set (fixed G) i (Some c)))) (set t i (IZR c))).
    { intros c Hc. split; [rewrite K; apply norm_inf_le; split; [lra|]|]; intros j; simpl; unfold set;
        destruct (j =? i)%nat; auto; congruence. }
    apply (convex_side _ _ t i _ (output_convex G));
      [auto|apply (S _ (or_intror (or_introl eq_refl)) C)|apply (S _ (or_introl eq_refl) C)];
      apply Side; cases; lra.
  Qed.

  Lemma vertices_covers G X : covers G X (vertices P G X).
  Proof.
    intros cs H S C t [Ball _]. unfold vertices in H. destruct (norm_in P) eqn:K; try easy.
    assert (0 < dimension P /\
      cs = flat_map (fun i => [vertex G X i (-1); vertex G X i 1]) (seq 0 (dimension P)))%nat as [Hn ->]
      by (destruct (dimension P); [easy|split; [lia|congruence]]).
    apply (convex_cross _ _ _ (output_convex G)); auto. intros i Hi.
    assert (Corner : forall c, Rabs (IZR c) <= 1 -> in_face P (fst (vertex G X i c)) (axis i (IZR c))).
    { intros c Hc. split; [rewrite K|]; simpl; unfold axis, set.
      - rewrite (sum_single _ _ i Hi), Nat.eqb_refl; [easy|]. intros j _ ->%Nat.eqb_neq. apply Rabs_R0.
      - intros j v _. destruct (j =? i)%nat; congruence. }
    split; [apply (S (vertex G X i 1))|apply (S (vertex G X i (-1)))]; try easy; try (apply Corner; cases; lra);
      apply in_flat_map; exists i; rewrite in_seq; simpl; intuition lia.
  Qed.

  Theorem children_cover G X node rule : covers G X (children P G X node rule).
  Proof.
    intros cs H. unfold children in H.
    repeat match type of H with (if ?c then _ else _) = _ => destruct c end; try discriminate H; step H as _ _;
      revert cs H;
      [apply direction_covers|apply split_covers|apply lines_covers|apply flat_covers|apply rows_covers
        |apply vertices_covers].
  Qed.
End Soundness.
