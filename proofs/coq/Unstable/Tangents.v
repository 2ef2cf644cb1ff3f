(** The matrix M of the leaf over the unstable units: `TangentMatrix` of tangents.py.

    Its rows are the unstable units' tangents, and then the goal's values. Its columns are the free directions, perhaps
    the constant 1, and what each unstable unit adds to its middle slope's share. *)

From Lip Require Export Base.Problem Unstable.Passes Rules.Convexity.

(** Linear forms in the directions that change the network. They [enlarge] the units' outgoing tangents. The
    [correction] of a row's entries at the directions, given its other entries, is off by at most [slack]. *)
Record injection := { enlarge : nat -> nat -> Z; slack : Z; correction : nat -> (nat -> Z) -> nat -> Z }.

Definition no_injection : injection := Build_injection (fun _ _ => 0%Z) 0 (fun _ _ _ => 0%Z).

Definition slope_middle (r : range) : Z := down (least r + most r) 1.
Definition slope_swing (r : range) : Z := (most r - slope_middle r)%Z.

Section Matrix.
  Local Open Scope Z_scope.
  Variables (P : problem) (G : goal) (X : region) (b : Z).

  Definition is_unstable (k i : nat) : bool := 0 <? slope_swing (X k i).

  Fixpoint unstable_before (layers : nat) : list (nat * nat) :=
    match layers with O => [] | S k => unstable_before k ++ map (pair k) (indices (width P k) (is_unstable k)) end.

  Definition unstable_units : selection (nat * nat) := selected (O, O) (unstable_before (S (depth P))).
  Definition free_directions : selection nat := pick (dimension P) (fun j => if fixed G j then false else true).

  (** Level 0 is the direction, level k + 1 the incoming tangents of layer k, and the last level the goal's values. *)
  Definition last_level : nat := S (S (depth P)).

  Definition tangent_chain (I : injection) : chain :=
    let rounding := rounded P b in
    let rows := memo (count G) (fun r => nonzeros (width P (depth P)) (fun i => Z.shiftl (goal_row G r i) b)) in
    let (goal, goal_abs) := (pack (count G) rows, pack (count G) (fun r => absolute (rows r))) in
    let per_unit (first : Z) f :=
      memo last_level (fun l => match l with O => fun _ => first | S k => memo (width P k) (f k) end) in
    {| breadth l := if (l <=? S (depth P))%nat then fan_in P l else count G;
       midway := per_unit (one P) (fun k i => slope_middle (X k i));
       swing := per_unit 0 (fun k i => slope_swing (X k i));
       surplus := per_unit 0 (enlarge I);
       onward l := if (l <=? depth P)%nat then mweight (rounding l) else goal;
       onward_abs l := if (l <=? depth P)%nat then mabs (rounding l) else goal_abs |}.

  (** M, and the error of each row. *)
  Definition tangent_matrix (directions : nat) (I : injection) : (nat -> nat -> Z) * (nat -> Z) :=
    let '(C, units, free) := (tangent_chain I, unstable_units, free_directions) in
    let level u := (S (fst u), snd u) in
    let target := join (chosen units) (fun q => level (choice units q)) (pair last_level) in
    let errors := row_errors b (bits P) C last_level in
    (fun r =>
       let form := tangent_form b (bits P) C (fst (target r)) (snd (target r)) in
       let later := memo (chosen units) (fun q => let u := choice units q in snd form (S (fst u)) (snd u)) in
       let constant := zsum (dimension P) (fun j => match fixed G j with Some v => fst form j * v | None => 0 end) in
       let direct := join (chosen free) (fun q => fst form (choice free q)) (fun _ => constant) in
       let corrected := correction I r later in
       join directions (fun j => direct j + corrected j) later,
     fun r => errors (fst (target r)) (snd (target r)) + slack I).
End Matrix.

Lemma sum_unstable P X f : sum_over (unstable_units P X) f
  = sum (S (depth P)) (fun k => sum (width P k) (fun i => if is_unstable X k i then f (k, i) else 0)).
Proof.
  unfold unstable_units. induction (S (depth P)) as [|k IH]; [easy|]. cbn [unstable_before sum].
  rewrite sum_over_app, IH, (sum_over_map O). f_equal. apply sum_picked.
Qed.

Lemma unstable_unit P X q : (q < chosen (unstable_units P X))%nat ->
  let u := choice (unstable_units P X) q in is_unit P (fst u) (snd u) /\ is_unstable X (fst u) (snd u) = true.
Proof.
  intros I%(nth_In _ (O, O)). cbn [unstable_units selected choice]. unfold of_list, is_unit. rewrite <- Nat.lt_succ_r.
  revert I. generalize (nth q (unstable_before P X (S (depth P))) (O, O)). induction (S (depth P)) as [|k IH]; [easy|].
  intros u [?%IH|(i & <- & ?%indices_in)%in_map_iff]%in_app_or; simpl; intuition lia.
Qed.

Section Sound.
  Variables (P : problem) (G : goal) (X : region) (b : Z) (s : state).
  Hypotheses (WF : well_formed P) (L : lies_in P G X s) (Hb : (0 <= b)%Z).
  Local Notation B := (two b).
  Local Notation U := (two (bits P)).
  Local Notation units := (unstable_units P X).
  Local Notation m := (chosen units).
  Let Bits : (0 <= bits P)%Z. Proof. destruct WF. lia. Qed.
  Let Pb := two_pos _ Hb.
  Let Pu := two_pos _ Bits.

  (** The free entries of the direction, and then 1. *)
  Definition free_part : vector :=
    join (chosen (free_directions P G)) (fun q => st s (choice (free_directions P G) q)) (fun _ => 1).

  Definition deviation (k i : nat) : R := slope s k i - IZR (slope_middle (X k i)) / U.

  Lemma deviation_bounds k i : is_unit P k i -> Rabs (deviation k i) * U <= IZR (slope_swing (X k i)).
  Proof.
    intros ?%(slope_range _ _ _ _ L). rewrite <- (Rabs_pos_eq U) at 1 by lra. rewrite <- Rabs_mult.
    replace (_ * U) with (slope s k i * U - IZR (slope_middle (X k i))) by (unfold deviation; field; lra).
    pose proof (down_le (least (X k i) + most (X k i)) 1 ltac:(easy)) as D. change (two 1) with 2 in D.
    unfold slope_swing, slope_middle. autorewrite with real in *. apply abs_le. lra.
  Qed.

  Lemma stable_deviation k i : is_unit P k i -> is_unstable X k i = false -> deviation k i = 0.
  Proof. intros D%deviation_bounds ?%Z.ltb_ge%IZR_le. revert D. cases; nra. Qed.

  Definition at_unit (f : nat -> vector) : vector := fun q => f (fst (choice units q)) (snd (choice units q)).

  (** In the changed network a unit takes its deviation from w + [shift], and passes on [added] more. With [extra]
      added to its goal, that is at least the true one. *)
  Record changes (directions : nat) (I : injection) (shift added e : nat -> vector) (extra : R) : Prop := {
    changed_flow : forall k i, is_unit P k i ->
      e k i = slope s k i * wdot (weight P k i) (match k with O => st s | S k => e k end)
              + (deviation k i * shift k i + added k i);
    changed_size : forall k i, is_unit P k i ->
      (IZR (slope_swing (X k i)) * Rabs (shift k i) + Rabs (added k i) * U) * B <= IZR (enlarge I k i) * U;
    changed_stable : forall k i, is_unstable X k i = false -> added k i = 0;
    changed_rows : forall r later, (r < m + count G)%nat ->
      Rabs (applied directions (correction I r later) free_part
            - B * join m (at_unit shift) (fun _ => extra) r - applied m later (at_unit added)) <= IZR (slack I);
    changed_goal : goal_value P G (se s (depth P))
                   <= norm (norm_out P) (count G) (fun r => row_value P G (e (depth P)) r + extra) }.

  Lemma nothing_changes directions : changes directions no_injection (fun _ _ => 0) (fun _ _ => 0) (se s) 0.
  Proof.
    split; cbn [no_injection enlarge slack correction]; try easy.
    - intros k i I. rewrite (e_sloped _ _ _ _ L), (w_linear _ _ _ _ L) by easy. unfold entering. lra.
    - intros. rewrite Rabs_R0. lra.
    - intros. unfold applied, at_unit, join. rewrite !sum_zero by (intros; lra). destruct (_ <? _)%nat; cases; lra.
    - eapply Rle_trans; [apply goal_norm|]. apply norm_monotone. intros. rewrite Rplus_0_r. lra.
  Qed.

  Variables (constant : bool) (I : injection) (shift added e : nat -> vector) (extra : R).
  Let directions := (chosen (free_directions P G) + if constant then 1 else 0)%nat.
  Hypothesis Constant : constant = false -> forall j, (j < dimension P)%nat -> fixed G j = None.
  Hypothesis Changes : changes directions I shift added e extra.

  Let C := tangent_chain P G X b I.
  Let into (k : nat) : vector := match k with O => st s | S k => e k end.
  Let w (k : nat) : vector := fun i => wdot (weight P k i) (into k).
  Let x (l : nat) : vector :=
    match l with O => st s | S k => if (k <=? depth P)%nat then w k else row_value P G (e (depth P)) end.
  Let deviated (k : nat) : vector := fun i => deviation k i * (w k i + shift k i).
  Let y (l : nat) : vector := match l with O => fun _ => 0 | S k => fun i => deviated k i + added k i end.

  Lemma breadth_fan l : (l <= S (depth P))%nat -> breadth C l = fan_in P l.
  Proof. intros H%Nat.leb_le. unfold C, tangent_chain. cbn [breadth]. now rewrite H. Qed.

  Lemma breadth_last : breadth C (last_level P) = count G.
  Proof.
    unfold C, tangent_chain, last_level. cbn [breadth]. destruct (Nat.leb_spec (S (S (depth P))) (S (depth P))); lia.
  Qed.

  Lemma passes_on l j : (l <= S (depth P))%nat -> (j < fan_in P l)%nat -> passed_on (bits P) C y l (x l) j = into l j.
  Proof.
    intros K J. unfold passed_on, C, tangent_chain, memo. cbn [midway]. destruct l as [|k]; cbn [x y into].
    - rewrite one_real by easy. field. lra.
    - apply le_S_n in K. rewrite (proj2 (Nat.leb_le _ _) K), (changed_flow _ _ _ _ _ _ Changes) by easy.
      unfold deviated, deviation, w, into. lra.
  Qed.

  Lemma tangents_flow : flows_along b (bits P) C (last_level P) x y.
  Proof.
    split.
    - intros j J. eapply Rle_trans; [apply norm_entry, J|apply L].
    - intros l j K%le_S_n J. rewrite breadth_fan in J by easy. unfold C, tangent_chain, memo. cbn [swing surplus].
      destruct l as [|k]; cbn [x y]; [rewrite Rabs_R0; lra|]. apply le_S_n in K. rewrite (proj2 (Nat.leb_le _ _) K).
      pose proof (deviation_bounds k j (conj K J)) as D. pose proof (changed_size _ _ _ _ _ _ Changes k j (conj K J)).
      pose proof (Rabs_pos (deviation k j)). split; [nra|].
      assert (T : Rabs (deviated k j) * U <= IZR (slope_swing (X k j)) * (Rabs (w k j) + Rabs (shift k j))).
      { unfold deviated. rewrite Rabs_mult, (Rmult_comm _ (Rabs _)), Rmult_assoc, Rmult_comm.
        apply Rmult_le_compat; auto using Rabs_pos, Rabs_triang. nra. }
      pose proof (Rmult_le_compat_r (B * U) _ _ ltac:(nra) (Rabs_triang (deviated k j) (added k j))).
      apply (Rmult_le_compat_r B) in T; lra.
    - intros l i K%le_S_n J. rewrite breadth_fan by easy.
      replace (mass _ _) with (mass (fan_in P l) (into l)) by (apply sum_ext; intros; now rewrite passes_on).
      assert (Same : forall r, ascending 0 (fan_in P l) r = true -> rdot r (passed_on (bits P) C y l (x l))
        = rdot r (into l)).
      { intros r A. rewrite !(rdot_dense _ _ _ _ A). apply sum_ext. intros. now rewrite passes_on. }
      pose proof (magnitudes_nonneg (fan_in P l) (into l) : 0 <= mass _ _) as Mass.
      unfold C at 1 2 3 4, tangent_chain, memo. cbn [onward onward_abs x]. destruct (Nat.leb_spec l (depth P)) as [K'|].
      + rewrite breadth_fan in J by lia. pose proof (rounded_ascends P b l i WF Hb (conj K' J)) as A.
        split; [easy|]. split; [now apply (rounded_rounds P WF)|]. rewrite Same by easy.
        eapply Rle_trans; [now apply rounded_weight|]. pose proof (b2z_range (inexact (rounded P b l) i)).
        fold (mass (fan_in P l) (into l)). nra.
      + assert (l = S (depth P)) as -> by lia. cbn [row_at]. split; [apply nonzeros_ascends|]. split; [easy|].
        rewrite Same, nonzeros_dot by apply nonzeros_ascends. eapply Rle_trans; [|apply Mass].
        rewrite Rminus_diag_eq, Rabs_R0; [lra|]. unfold row_value. one_sum. apply sum_ext. intros.
        rewrite shiftl_real by easy. simpl. lra.
  Qed.

  Lemma direct_part (d : nat -> Z) : applied (dimension P) d (st s)
    = applied directions (join (chosen (free_directions P G)) (fun q => d (choice (free_directions P G) q))
        (fun _ => zsum (dimension P) (fun j => match fixed G j with Some v => d j * v | None => 0 end)%Z)) free_part.
  Proof.
    unfold applied, directions, free_part. rewrite sum_split. set (F := free_directions P G).
    rewrite (sum_ext (chosen F) _ (fun q => IZR (d (choice F q)) * st s (choice F q)))
      by (intros; now rewrite !join_left).
    fold (sum_over F (fun j => IZR (d j) * st s j)). unfold F at 1, free_directions. rewrite sum_picked.
    destruct constant; cbn [sum]; rewrite ?join_right, ?zsum_real, ?Rplus_0_l, ?Rplus_0_r, ?Rmult_1_r, <- ?sum_plus;
      apply sum_ext; intros j J; [|now rewrite Constant].
    destruct (fixed G j) eqn:E; [rewrite (proj2 (in_ball _ _ _ _ L) _ _ J E), mult_IZR|]; lra.
  Qed.

  Lemma later_part (c : nat -> nat -> Z) : sum (last_level P) (fun l => applied (breadth C l) (c l) (y l))
    = sum m (fun q => IZR (c (S (fst (choice units q))) (snd (choice units q))) *
      (at_unit deviated q + at_unit added q)).
  Proof.
    etransitivity; [|symmetry; apply (sum_unstable P X (fun u => IZR (c (S (fst u)) (snd u)) * y (S (fst u)) (snd u)))].
    change (last_level P) with (1 + S (depth P))%nat. rewrite sum_split, (sum_zero 1), Rplus_0_l.
    2: { intros l ->%Nat.lt_1_r. apply sum_zero. intros. simpl. lra. }
    apply sum_ext. intros k K. rewrite breadth_fan by lia. apply sum_ext. intros i J.
    destruct (is_unstable X k i) eqn:E; [easy|]. cbn [Nat.add y]. unfold deviated.
    rewrite stable_deviation, (changed_stable _ _ _ _ _ _ Changes) by (try split; easy || lia). lra.
  Qed.

  Theorem tangent_rows : let (M, E) := tangent_matrix P G X b directions I in exists values columns outputs : vector,
    (forall r, (r < m + count G)%nat ->
       Rabs (B * join m values outputs r - applied (directions + m) (M r) (join directions free_part columns))
         <= IZR (E r)) /\
    (forall q, (q < m)%nat ->
       Rabs (columns q) * U <= IZR (slope_swing (X (fst (choice units q)) (snd (choice units q)))) * Rabs (values q)) /\
    goal_value P G (se s (depth P)) <= norm (norm_out P) (count G) outputs.
  Proof.
    unfold tangent_matrix, memo. fold C. cbv beta iota zeta. set (target := join m _ (pair _)).
    exists (at_unit (fun k i => w k i + shift k i)), (at_unit deviated),
      (fun r => row_value P G (e (depth P)) r + extra).
    split; [|split; [|apply Changes]].
    - intros r R. assert (Target : (fst (target r) <= last_level P)%nat /\
        (snd (target r) < breadth C (fst (target r)))%nat /\
        join m (at_unit (fun k i => w k i + shift k i)) (fun r => row_value P G (e (depth P)) r + extra) r
        = x (fst (target r)) (snd (target r)) + join m (at_unit shift) (fun _ => extra) r).
      { unfold target, join. destruct (Nat.ltb_spec r m) as [[[K J] _]%unstable_unit|]; cbn [fst snd].
        - rewrite breadth_fan by lia. cbn [x]. rewrite (proj2 (Nat.leb_le _ _) K). unfold last_level.
          repeat split; easy || lia.
        - rewrite breadth_last. unfold last_level. cbn [x].
          destruct (Nat.leb_spec (S (depth P)) (depth P)); repeat split; lia. }
      destruct Target as (K & J & ->). pose proof (form_is_near _ _ _ _ _ _ Hb Bits tangents_flow _ _ K J) as Near.
      set (form := tangent_form _ _ _ _ _) in *. unfold form_value in Near. rewrite later_part in Near.
      change (applied _ _ (x O)) with (applied (dimension P) (fst form) (st s)) in Near. rewrite direct_part in Near.
      set (direct := join (chosen (free_directions P G)) (fun q => fst form _) _) in *.
      set (later q := snd form (S (fst (choice units q))) (snd (choice units q))).
      pose proof (changed_rows _ _ _ _ _ _ Changes r later R) as Corrected.
      replace (applied (directions + m) _ _) with (applied directions direct free_part
        + applied directions (correction I r later) free_part + applied m later (at_unit deviated)).
      2: { unfold applied. rewrite sum_split, <- sum_plus. f_equal; apply sum_ext; intros;
             rewrite ?join_right, ?(join_left directions), ?plus_IZR by easy; lra. }
      replace (sum m _) with (applied m later (at_unit deviated) + applied m later (at_unit added)) in Near
        by (unfold applied, later; one_sum; apply sum_ext; intros; lra).
      rewrite plus_IZR. rewrite abs_le in *. lra.
    - intros q [D%deviation_bounds _]%unstable_unit. unfold at_unit, deviated. rewrite Rabs_mult.
      apply (Rmult_le_compat_r _ _ _ (Rabs_pos (at_unit (fun k i => w k i + shift k i) q))) in D. unfold at_unit in D.
      lra.
  Qed.
End Sound.
