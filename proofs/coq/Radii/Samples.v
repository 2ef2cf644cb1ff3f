(** One point's class, radius and attack: the counterpart of evidence.py, local.py and attacks.py.

    Within the radius each rival stays behind, by a Lipschitz constant of its margin or by the point's value proof. *)

From Lip Require Export Radii.Scores Radii.Constants Claims.Witness Claims.Segments.

Section Samples.
  Variables (net : network) (c : radii) (ball : option (list Q * Q)).
  Variables (enclose : list Q -> result (list blur)) (constants : list (zrow -> option Q)) (V : prover).
  Local Notation n := (inputs net).

  Definition within_distance (x y : list Q) (r : Q) : bool :=
    let (u, v) := (of_list 0%Q x, of_list 0%Q y) in
    Qle_bool 0 r && Qle_bool (squared_norm (radius_norm c) (tabulate n (fun i => Qred (v i - u i)))) (r * r).

  (** Each face of the box is at least r away, or has all valid inputs on its inner side. *)
  Definition has_room (x : list Q) (r : Q) : bool :=
    let '(own, valid, at_) := (of_list (None, None) (domain_box c), of_list (None, None) (valid_box c),
      of_list 0%Q x) in
    is_in (domain_box c) x &&
    every n (fun i => let reach := (Some (at_ i - r), Some (at_ i + r))%Q in
                      let side ends := narrower (valid i) ends || narrower reach ends in
                      is_point (own i) || side (fst (own i), None) && side (None, snd (own i))) &&
    match ball with Some (centre, radius) => within_distance centre x (radius - r) | None => true end.

  Definition is_outrun (k j : nat) (r ahead : Q) : bool :=
    let (row, square) := (gain c k j, (ahead * ahead)%Q) in
    existsb (fun squared => match squared row with Some s => negb (Qle_bool square (s * (r * r))) | None => false end)
      constants.

  (** The value proof, for the rivals that are [left]. *)
  Definition check_local (x : list Q) (k : nat) (r : Q) (left : list nat) (entry : json) : result unit :=
    do _ <- match entry with Null => Rejected "a radius is not proved"
                        | _ => record entry ["radius"; "rivals"; "proof"]%string [] end;
    do radius <- number (field entry "radius");
    do listed <- list_of (below (class_count net c)) (field entry "rivals");
    require Qle_bool r radius && forallb (fun j => existsb (Nat.eqb j) listed) left else "a radius is not proved";
    stays_below V x radius (map (gain c k) listed) (gain_offset c k) (field entry "proof").

  Definition check_attack (x : list Q) (k : nat) (r : Q) (attack : json) : result unit :=
    do y <- numbers n attack;
    let '(own, u, v) := (of_list (None, None) (domain_box c), of_list 0%Q x, of_list 0%Q y) in
    require (length y =? n)%nat && is_in (valid_box c) y &&
      every n (fun i => negb (is_point (own i)) || Qeq_bool (v i) (u i))
      else "an attack is not a valid input";
    require within_distance x y r else "no attack attains an upper end";
    do outputs <- enclose y;
    let outputs := of_list (0, 0)%Q outputs in
    require existsb (fun j => Qle_bool 0 (lead c outputs j k)) (rivals net c k)
      else "an attack is not shown to change its class";
    Ok tt.

  Definition check_sample (s : sample) (evidence : json) : result unit :=
    do _ <- record evidence ["value"; "attack"]%string [];
    let (x, r) := (place s, safe_within s) in
    match its_class s with
    | None => require Qeq_bool r 0 && (if lost_within s then false else true)
      else "a point without a class has a radius"; Ok tt
    | Some k =>
        require (length x =? n)%nat && (k <? class_count net c)%nat else "a point is malformed";
        do outputs <- enclose x;
        let ahead := memo (class_count net c) (lead c (of_list (0, 0)%Q outputs) k) in
        require forallb (fun j => negb (Qle_bool (ahead j) 0)) (rivals net c k)
          else "the class of a point is not proved";
        do _ <- if Qeq_bool r 0 then Ok tt else
                require Qle_bool 0 r && has_room x r else "a radius reaches beyond the domain";
                let left := filter (fun j => negb (is_outrun k j r (ahead j))) (rivals net c k) in
                if left then Ok tt else check_local x k r left (field evidence "value");
        match lost_within s with Some far => check_attack x k far (field evidence "attack") | None => Ok tt end
    end.

  Local Notation scope := (in_scope net (radius_norm c) (domain_box c) ball).
  Local Notation apart := (apart net (radius_norm c)).

  Hypotheses (Outputs : (0 < output_count net)%nat) (Box : (length (domain_box c) <= n)%nat).
  Hypothesis Enclose : forall x l, enclose x = Ok l -> all_near l (function_of net (reals x)).
  Hypothesis Constants : Forall (true_constants net (radius_norm c) scope) constants.
  Hypothesis Prover : sound_prover net (radius_norm c) (domain_box c) V.

  Lemma within_distance_true x y r : within_distance x y r = true -> apart (reals x) (reals y) <= Q2R r.
  Proof.
    intros [R%Qle_bool_iff%Qle_Rle D%Qle_bool_iff%Qle_Rle]%andb_true_iff. rewrite Q2R_zero in R.
    rewrite squared_norm_real, Q2R_mult in D. eapply Rle_trans; [|apply Rsqr_incr_0_var; [exact D|easy]].
    unfold tabulate at 1. rewrite map_length, seq_length. apply norm_monotone. intros i I%Nat.ltb_lt.
    rewrite reals_tabulate, I, Q2R_red, Q2R_minus. apply Rle_refl.
  Qed.

  Lemma is_point_fixed i : (i < n)%nat -> is_point (nth i (domain_box c) (None, None)) = true <-> is_fixed net c i.
  Proof.
    unfold is_fixed, interval. intros I. split.
    - destruct (nth i _ _) as [[l|] [h|]]; try easy. intros E%Qeq_bool_iff%Qeq_eqR. eauto.
    - intros [|(l & h & -> & E)]; [lia|]. now apply Qeq_bool_iff, eqR_Qeq.
  Qed.

  Lemma room_suffices s r y : has_room (place s) r = true -> perturbs net c s r y -> scope (position s) /\ scope y.
  Proof.
    intros [[X%is_in_true Faces]%andb_true_iff Ball]%andb_true_iff (Valid & Fixed & Near).
    change (reals (place s)) with (position s) in X. pose proof (norm_nonneg (radius_norm c) n (minus y (position s))).
    split; split; try easy.
    1, 3: intros centre radius E; rewrite E in Ball; apply within_distance_true in Ball; rewrite Q2R_minus in Ball;
      change (reals (place s)) with (position s) in Ball.
    - lra.
    - eapply Rle_trans; [apply (norm_triangle _ _ (minus y (position s)) (minus (position s) (reals centre)))|].
      + intros. unfold minus. lra.
      + unfold Promises.apart in Ball. lra.
    - intros i. destruct (Nat.lt_ge_cases i n) as [I|]; [|now rewrite nth_overflow by lia].
      destruct (proj1 (orb_true_iff _ _) (proj1 (every_true _ _) Faces i I)) as [F%is_point_fixed|Sides]; [|easy|].
      { rewrite Fixed by easy. apply X. }
      pose proof (Rle_trans _ _ _ (norm_entry _ _ _ i I) Near) as Step%abs_le. specialize (Valid i).
      assert (Reach : within (Some (nth i (place s) 0 - r), Some (nth i (place s) 0 + r))%Q (y i))
        by (unfold minus, position in Step; split; simpl; autorewrite with real; lra).
      apply andb_true_iff in Sides as [Lower%orb_true_iff Upper%orb_true_iff].
      split; [destruct Lower as [N|N]|destruct Upper as [N|N]]; eapply narrower_sound in N; try eassumption; apply N.
  Qed.

  Lemma attack_sound s k r attack : length (place s) = n -> check_attack (place s) k r attack = Ok tt ->
    exists y, perturbs net c s r y /\ ~ has_class net c y k.
  Proof.
    intros Length H. step H as y _. step H as [[L%Nat.eqb_eq Valid%is_in_true]%andb_true_iff Fixed]%andb_true_iff.
    step H as Near%within_distance_true. step H as outputs E%Enclose.
    step H as (j & [J N]%in_rivals & Lead%Qle_bool_iff%Qle_Rle)%existsb_exists. exists (reals y). split.
    - split; [easy|split; [|easy]]. intros i F. unfold position, reals. destruct (Nat.lt_ge_cases i n) as [I|].
      2: now rewrite !nth_overflow by lia.
      apply is_point_fixed in F; [|easy]. apply (proj1 (every_true _ _) Fixed) in I. unfold of_list, interval in *.
      rewrite F in I. now apply Qeq_eqR, Qeq_bool_iff.
    - intros [_ Ahead]. specialize (Ahead j J N). pose proof (lead_below net c _ _ j k E). rewrite Q2R_zero in Lead.
      lra.
  Qed.

  Lemma outrun_sound k j r ahead x y : is_outrun k j r ahead = true -> of_outputs net (gain c k j) -> 0 < Q2R ahead ->
    scope x -> scope y -> same_beyond net x y -> apart x y <= Q2R r ->
    rdot (gain c k j) (function_of net y) - rdot (gain c k j) (function_of net x) < Q2R ahead.
  Proof.
    intros (squared & I%(proj1 (Forall_forall _ _) Constants) & H)%existsb_exists Row Ahead X Y Same Near.
    destruct (squared _) as [s|] eqn:E; [|easy]. destruct (qle_spec (ahead * ahead) (s * (r * r))) as [|Short]; [easy|].
    specialize (I _ _ x y E Row X Y Same). rewrite !Q2R_mult in Short. cbv zeta in I.
    assert (0 <= apart x y) by apply norm_nonneg. assert (0 <= apart x y * apart x y <= Q2R r * Q2R r) by (split; nra).
    set (d := _ - _) in *. clearbody d. enough (d * d < Q2R ahead * Q2R ahead) by nra.
    destruct (Rle_dec 0 (Q2R s)); nra.
  Qed.

  Theorem sample_sound s evidence : check_sample s evidence = Ok tt -> sample_holds net c s.
  Proof.
    intros H k Class. step H as _ _. rewrite Class in H. step H as [Length%Nat.eqb_eq K%Nat.ltb_lt]%andb_true_iff.
    step H as outputs Near%Enclose. change (reals (place s)) with (position s) in Near. step H as Ahead.
    step H as [] Radius.
    split; [|intros r E; rewrite E in H; eauto using attack_sound]. clear H. unfold memo in *.
    pose proof (fun j => lead_below net c _ _ k j Near) as Lead. set (ahead := lead c _ k) in *.
    assert (Positive : forall j, In j (rivals net c k) -> 0 < Q2R (ahead j)).
    { intros j J%(proj1 (forallb_forall _ _) Ahead). rewrite <- Q2R_zero. destruct (qle_spec (ahead j) 0); [easy|lra]. }
    assert (Own : has_class net c (position s) k).
    { split; [easy|]. intros j J N. specialize (Lead j). specialize (Positive j (proj2 (in_rivals _ _ _ _) (conj J N))).
      lra. }
    split; [easy|]. intros y Y. pose proof Y as (_ & Fixed & Close).
    assert (Same : same_beyond net (position s) y) by (intros i I; apply Fixed; now left).
    destruct (qeq_spec (safe_within s) 0) as [Zero|_].
    { replace y with (position s); [easy|]. extensionality i.
      destruct (Nat.lt_ge_cases i n) as [I|I]; [|now rewrite Same].
      pose proof (Rle_trans _ _ _ (norm_entry _ _ _ i I) Close) as E%abs_le. rewrite Zero, Q2R_zero in E.
      unfold minus in E. lra. }
    step Radius as [_ Room]%andb_true_iff. destruct (room_suffices _ _ _ Room Y) as [Sx Sy].
    split; [easy|]. intros j J N. assert (Rival : In j (rivals net c k)) by now apply in_rivals.
    destruct (gain_real net c k j Outputs K Rival) as [Row Gain]. pose proof (Gain y). pose proof (Gain (position s)).
    destruct (is_outrun k j (safe_within s) (ahead j)) eqn:Outrun.
    { apply (outrun_sound _ _ _ _ (position s) y) in Outrun; auto. specialize (Lead j). lra. }
    cbv zeta in Radius. set (left := filter _ _) in Radius.
    assert (Left : In j left) by (apply filter_In; now rewrite Outrun).
    assert (Local : check_local (place s) k (safe_within s) left (field evidence "value") = Ok tt) by now destruct left.
    step Local as _ _. step Local as radius _. step Local as listed _.
    step Local as [Wider%Qle_bool_iff%Qle_Rle Listed]%andb_true_iff.
    apply (proj1 (forallb_forall _ _) Listed), existsb_exists in Left as (? & I & <-%Nat.eqb_eq).
    apply (below_true _ _ _ _ Prover) with (row := gain c k j) (y := y) in Local; auto using in_map;
      [lra|apply Sx|apply Sy|].
    exact (Rle_trans _ _ _ Close Wider).
  Qed.
End Samples.
