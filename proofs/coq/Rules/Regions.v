(** The rules that divide or narrow a region, whatever the goal: `split`, `lines` and `flat`.
    Each point of the region lies in one of the regions that they return. *)

From Lip Require Export Rules.Ranges Rules.Farkas.

Definition replace (X : region) (k i : nat) (r : range) : region := set X k (set (X k) i r).

Section Regions.
  Variables (P : problem) (X : region) (node : json).

  Definition split : result (list region) :=
    do (k, i) <- read_unit P (below (size P) (field node "unit"));
    let r := X k i in
    let halves lower upper := Ok [refine P no_hints (replace X k i lower); refine P no_hints (replace X k i upper)] in
    match k with
    | O =>
        require ranged P k i else "only a bounded input splits";
        let cut := down (low r + high r) 1 in halves (with_ends r (low r) cut) (with_ends r cut (high r))
    | _ =>
        require relu P k i && (least r <? most r)%Z else "only an open ReLU splits";
        halves (Build_range (low r) 0 0 0 no_envelope) (Build_range 0 (high r) (one P) (one P) no_envelope)
    end.

  Definition read_hints : result hints :=
    let n := size P in
    do units <- sequence (field node "units");
    do units <- each (below n) units;
    let places := combine units (map (fun p => Z.of_nat (S p)) (seq 0 (length units))) in
    require ascending 0 n places else "the hinted units must be in increasing order";
    let place := combination n 1 (fun _ => 1%Z) (fun _ => places) in
    let start := memo (S (depth P)) (first P) in
    let steepest := (if on_grid (chosen_defaults P) then 8192 else 4294967296)%Z in
    do bounds <- sequence (field node "bounds");
    do bounds <- each (fun bound =>
      do parts <- sequence_of 3 bound;
      do j <- below n (nth 0 parts Null);
      do side <- text (nth 1 parts Null);
      require (side == "low") || (side == "high") else "a side is low or high";
      do given <- sequence_of (length units) (nth 2 parts Null);
      do given <- each (fun v => do s <- integer (- steepest) steepest v; Ok (Some (Z.shiftl s (bits P - 12)))) given;
      let given := of_list None (None :: given) in
      Ok (j, side == "high", fun k i => given (Z.to_nat (place (start k + i)%nat)))) bounds;
    let latest := rev_append bounds [] in
    Ok (fun k i side => let j := (start k + i)%nat in
                        option_map snd (find (fun b => (fst (fst b) =? j)%nat && eqb (snd (fst b)) side) latest)).

  Definition lines : result (list region) := do H <- read_hints; Ok [refine P H X].

  Definition flatten (Y : region) (choice : nat * nat * Z) : region :=
    let '(k, i, phase) := choice in
    let s := if (phase =? 0)%Z then 0%Z else one P in replace Y k i (Build_range 0 0 s s no_envelope).

  Definition flat : result (list region) :=
    do (top, pinned) <- excess P X (field node "multipliers");
    do phases <- mapping (field node "phases");
    do chosen <- each (fun p => do (k, i) <- read_unit P (index (size P) (fst p));
                                do phase <- integer 0 1 (snd p);
                                require Qle_bool top 0 && pinned k i
                                  else "the multipliers do not show that a unit is flat";
                                Ok (k, i, phase)) phases;
    Ok [refine P no_hints (fold_left flatten chosen X)].

  (** The leaf `empty`. *)
  Definition empty : result unit :=
    do _ <- record node ["rule"; "multipliers"]%string [];
    do (top, _) <- excess P X (field node "multipliers");
    require negb (Qle_bool 0 top) else "the multipliers do not show that the case is empty";
    Ok tt.

  Definition having {A} (keys : list string) (r : unit -> result A) : result A :=
    do _ <- record node ("rule" :: "cases" :: keys)%string []; r tt.

  Definition subregions (rule : string) : result (list region) :=
    if rule == "split" then having ["unit"%string] (fun _ => split)
    else if rule == "lines" then having ["units"; "bounds"]%string (fun _ => lines)
    else if rule == "flat" then having ["multipliers"; "phases"]%string (fun _ => flat)
    else Rejected "there is no such rule".
End Regions.

Section Soundness.
  Variables (P : problem) (z : nat -> vector).
  Hypotheses (WF : well_formed P) (Point : point P z).

  Definition keeps (X : region) (r : result (list region)) : Prop :=
    forall Ys, r = Ok Ys -> contains P X z -> exists Y, In Y Ys /\ contains P Y z.

  Lemma replace_contains X k i r : contains P X z -> fits P k i r (z k i) -> contains P (replace X k i r) z.
  Proof.
    intros C F l j U. unfold replace, set.
    destruct (Nat.eqb_spec l k) as [->|]; [destruct (Nat.eqb_spec j i) as [->|]|]; auto.
  Qed.

  Lemma split_keeps X node : keeps X (split P X node).
  Proof.
    intros Ys H C. step H as [k i] U%read_unit_ok. destruct (C k i U) as [Ph Range].
    assert (Half : forall r, In (refine P no_hints (replace X k i r)) Ys -> fits P k i r (z k i) ->
                     exists Y, In Y Ys /\ contains P Y z) by eauto 6 using refine_contains, replace_contains.
    pose proof (one_pos P WF). pose proof (two_pos _ (bits_nonneg P WF)). destruct k; step H as A; injection H as <-.
    - specialize (Range A). destruct (Rle_dec (z O i * two (bits P)) (IZR (down (low (X O i) + high (X O i)) 1)));
        (eapply Half; [left + (right; left); reflexivity|split; [exact Ph|intros _; simpl; lra]]).
    - apply andb_true_iff in A as [R _]. destruct (Rle_dec (z (S k) i) 0);
        (eapply Half; [left + (right; left); reflexivity|]; split; [|intros ?%Range; simpl; nra];
         unfold phase_fits, slopes_shaped; rewrite relu_plain by easy; simpl; repeat split; auto; (lia || lra)).
  Qed.

  Lemma lines_keeps X node : keeps X (lines P X node).
  Proof. intros Ys H C. step H as h _. injection H as <-. eauto using refine_contains with datatypes. Qed.

  Lemma flat_keeps X node : keeps X (flat P X node).
  Proof.
    intros Ys H C. step H as [top pinned] E. step H as phases _. step H as chosen All%each_ok. injection H as <-.
    eexists. split; [now left|]. apply refine_contains; auto. apply (excess_sound _ _ _ _ _ z) in E as [_ Pin]; auto.
    revert X C. induction All as [|p c ? ? H _ IH]; intros X C; [easy|]. apply IH.
    step H as [k i] _. step H as phase _. step H as [T Pi]%andb_true_iff. injection H as <-.
    destruct (qle_spec top 0) as [Le|]; [rewrite Q2R_zero in Le|easy]. destruct (Pin k i Le Pi) as [R Z].
    apply replace_contains; [easy|]. rewrite Z. split; [|intros _; simpl; lra].
    unfold phase_fits, slopes_shaped. rewrite relu_plain by easy. simpl. destruct (phase =? 0)%Z; repeat split; auto; lra.
  Qed.

  Theorem subregions_keep X node rule : keeps X (subregions P X node rule).
  Proof.
    intros Ys H. unfold subregions in H.
    repeat match type of H with (if ?c then _ else _) = _ => destruct c end; try discriminate H; step H as _ _;
      revert Ys H; [apply split_keeps|apply lines_keeps|apply flat_keeps].
  Qed.

  Theorem empty_sound X node u : empty P X node = Ok u -> ~ contains P X z.
  Proof.
    intros H C. step H as _ _. step H as [top pinned] E. apply (excess_sound _ _ _ _ _ z) in E as [? _]; auto.
    destruct (qle_spec 0 top) as [|[]]; [easy|now rewrite Q2R_zero].
  Qed.
End Soundness.
