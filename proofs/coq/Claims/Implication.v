(** When a bound for one question is one for another: `differences` in readers/questions.py. *)

From Lip Require Export Base.Equality Base.Lengths Claims.Witness.

(** * No norm depends on the order of the rows, or on their signs *)

Definition negated (r : row) : row := map (fun p => (fst p, - snd p)%Q) r.

Fixpoint without (r : row) (rows : list row) : option (list row) :=
  match rows with
  | [] => None
  | s :: rest => if same_row r s then Some rest else if same_row (negated r) s then Some rest
                 else option_map (cons s) (without r rest)
  end.

Fixpoint rearranges (a b : list row) : bool :=
  match a with
  | [] => if b then true else false
  | r :: rest => match without r b with Some others => rearranges rest others | None => false end
  end.

Definition measures_alike (k l : norm_kind) (a b : list row) : bool :=
  rearranges (map Reading.nonzero a) (map Reading.nonzero b) &&
    ((length a =? 1)%nat || if same_norm k l then true else false).

Section Gathering.
  Variables (kind : norm_kind) (v : vector).

  Definition gather (x total : R) : R :=
    match kind with Linf => Rmax total (Rabs x) | L2 => total + x * x | L1 => total + Rabs x end.
  Definition gathered (rows : list row) : R := fold_right (fun r => gather (dot r v)) 0 rows.

  Lemma gather_swap x y t : gather x (gather y t) = gather y (gather x t).
  Proof. unfold gather. destruct kind; try lra. generalize (Rabs x) (Rabs y). intros. cases; lra. Qed.

  Lemma gathered_norm rows : norm kind (length rows) (apply rows v)
    = (if same_norm kind L2 then sqrt else id) (gathered rows).
  Proof.
    assert (E : forall m, (m <= length rows)%nat -> gathered (firstn m rows) =
              match kind with L2 => sum m (fun i => apply rows v i * apply rows v i) | _ =>
                norm kind m (apply rows v) end).
    { induction m; intros M; [now destruct kind|].
      replace (gathered (firstn (S m) rows)) with (gather (apply rows v m) (gathered (firstn m rows))).
      - rewrite IHm by lia. unfold gather. now destruct kind.
      - clear IHm. revert m M. induction rows as [|r rows IH]; intros [|m] M; simpl in M; try lia; [easy|].
        change (gather (apply rows v m) (gather (dot r v) (gathered (firstn m rows)))
                = gather (dot r v) (gathered (firstn (S m) rows))). now rewrite gather_swap, IH by lia. }
    specialize (E _ (le_n _)). rewrite firstn_all in E. rewrite E. now destruct kind.
  Qed.

  Lemma dot_negated r : dot (negated r) v = - dot r v.
  Proof. unfold negated. induction r as [|[] r IH]; simpl; rewrite ?IH, ?Q2R_opp; lra. Qed.

  Lemma dot_nonzero r : dot (Reading.nonzero r) v = dot r v.
  Proof.
    unfold Reading.nonzero. induction r as [|[j q] r IH]; [easy|]. simpl.
    destruct (Qnum q =? 0)%Z eqn:E; simpl; rewrite IH; [|easy].
    rewrite (vanishes_real q E). lra.
  Qed.

  Lemma without_gathered r : forall rows rest, without r rows = Some rest ->
    length rows = S (length rest) /\ gathered rows = gather (dot r v) (gathered rest).
  Proof.
    induction rows as [|s rows IH]; intros rest; [easy|]. cbn [without].
    destruct same_row as [<-|_]; [now intros [= <-]|].
    destruct same_row as [<-|_].
    - intros [= <-]. split; [easy|]. simpl. unfold gather. rewrite dot_negated, Rabs_Ropp. destruct kind; lra.
    - destruct (without r rows); [|easy]. intros [= <-]. destruct (IH _ eq_refl) as [L G]. simpl.
      now rewrite L, G, gather_swap.
  Qed.

  Lemma rearranged a : forall b, rearranges a b = true -> length a = length b /\ gathered a = gathered b.
  Proof.
    induction a as [|r a IH]; intros b; simpl; [now destruct b|]. destruct (without r b) eqn:E; [|easy].
    apply without_gathered in E as [-> ->]. now intros [-> ->]%IH.
  Qed.

  Lemma gathered_nonzero rows : gathered (map Reading.nonzero rows) = gathered rows.
  Proof. induction rows; simpl; [easy|]. now rewrite dot_nonzero, IHrows. Qed.
End Gathering.

Lemma measured_alike k l a b v : measures_alike k l a b = true ->
  norm k (length a) (apply a v) = norm l (length b) (apply b v).
Proof.
  intros [[L G]%(rearranged l v) Kinds]%andb_true_iff. rewrite !map_length in L. rewrite !gathered_nonzero in G.
  rewrite (gathered_norm l v b), <- G, <- gathered_norm. destruct (Nat.eqb_spec (length a) 1) as [->|].
  - now rewrite !norm_single.
  - now destruct same_norm as [->|].
Qed.

(** * Domains *)

Section Implication.
  Variables (net : network) (proved stated : claim).
  Local Notation n := (inputs net).

  Definition same_distance : bool :=
    measures_alike (input_norm proved) (input_norm stated) (weighting proved) (weighting stated).

  Definition ball_in_ball (centre : list Q) (radius : Q) : bool :=
    match around stated with
    | Some (own, r) => same_distance && Qle_bool r radius
                       && Qle_bool (squared_distance proved own centre) ((radius - r) * (radius - r))
    | None => false
    end.

  (** Interval arithmetic encloses W (x - centre) on the stated box, if that is finite. *)
  Definition box_in_ball (centre : list Q) (radius : Q) : bool :=
    let '(ends, c, W) := (of_list (None, None) (hull stated), of_list 0%Q centre, of_list [] (weighting proved)) in
    let steps := tabulate n (fun i => match ends i with
                                      | (Some l, Some h) => (Qred ((l + h) * (1 # 2) - c i), Qred ((h - l) * (1 # 2)))
                                      | _ => (0, 0)%Q
                                      end) in
    let m := length (weighting proved) in
    let image := affine_map m (fun i => exact_row (W i)) (fun _ => Exact 0) steps in
    every n (fun i => match ends i with (Some _, Some _) => true | _ => false end) &&
      every m (fun i => ascending 0 n (W i))
    && Qle_bool 0 radius
    && Qle_bool (squared_norm (input_norm proved) (tabulate m (fun i => let e := image i in qabs (fst e) + snd e)%Q))
                (radius * radius).

  Definition domain_inside : bool :=
    inside (hull stated) (hull proved) &&
    match around proved with Some (centre, radius) => if ball_in_ball centre radius then true
      else box_in_ball centre radius
                           | None => true end.

  Definition implies : bool :=
    let (varies, ends) := (member n (varying proved), of_list (None, None) (hull stated)) in
    forallb (fun part => inside part (hull stated)) (union stated) && domain_inside && same_distance
    && forallb (fun i => varies i || is_point (ends i)) (varying stated)
    && measures_alike (output_norm proved) (output_norm stated) (outputs proved) (outputs stated)
    && Qle_bool (upper proved) (upper stated).

  Lemma ball_in_ball_true centre radius x : ball_in_ball centre radius = true -> in_domain stated [hull stated] x ->
    distance proved x (reals centre) <= Q2R radius.
  Proof.
    unfold ball_in_ball. intros H [_ Ball]. destruct (around stated) as [[own r]|]; [|easy].
    specialize (Ball _ _ eq_refl).
    apply andb_true_iff in H as [[Same Less%Qle_bool_iff%Qle_Rle]%andb_true_iff Near%Qle_bool_iff%Qle_Rle].
    rewrite squared_distance_real, Q2R_mult, Q2R_minus in Near. apply Rsqr_incr_0_var in Near; [|lra].
    unfold distance in *. rewrite <- (measured_alike _ _ _ _ _ Same) in Ball.
    eapply Rle_trans; [apply norm_triangle|eapply Rle_trans; [apply (Rplus_le_compat _ _ _ _ Ball Near)|lra]].
    intros i _. unfold apply, minus, reals. induction (nth i _ _) as [|[]]; simpl; lra.
  Qed.

  Lemma box_in_ball_true centre radius x : box_in_ball centre radius = true -> in_box (hull stated) x ->
    distance proved x (reals centre) <= Q2R radius.
  Proof.
    unfold box_in_ball. rewrite !andb_true_iff, !every_true, !Qle_bool_iff. set (steps := tabulate n _).
    intros [[[Finite Rows] Sign%Qle_Rle] Short%Qle_Rle] X. rewrite Q2R_zero in Sign.
    rewrite squared_norm_real, Q2R_mult in Short.
    eapply Rle_trans; [|apply Rsqr_incr_0_var; [exact Short|easy]]. unfold tabulate at 1.
    rewrite map_length, seq_length.
    apply norm_monotone. intros i I. rewrite reals_tabulate, (proj2 (Nat.ltb_lt _ _) I), Q2R_plus, qabs_real.
    assert (Near : all_near steps (fun j => if (j <? n)%nat then minus x (reals centre) j else 0)).
    { intros j. unfold steps. rewrite nth_tabulate. apply abs_le. destruct (Nat.ltb_spec j n) as [J%Finite|_].
      2: cbn [fst snd]; rewrite Q2R_zero; lra.
      specialize (X j). unfold of_list, minus, reals in *. unfold interval in *.
      destruct (@nth (option Q * option Q) j (hull stated) (None, None)) as [[l|] [h|]]; try easy.
      destruct X as [L H]. cbn [fst snd] in *. autorewrite with real.
      replace (Q2R (1 # 2)) with (/ 2) by (unfold Q2R; simpl; lra). lra. }
    apply (affine_map_near (length (weighting proved)) (fun i => exact_row (of_list [] (weighting proved) i))
             (fun _ => Exact 0) _ _ i) in Near.
    unfold near in Near. cbn [real_value] in Near. rewrite exact_row_real, Q2R_zero, Rplus_0_r in Near.
    rewrite (dot_ext _ _ (minus x (reals centre))) in Near
      by (intros p P; now rewrite (proj2 (Nat.ltb_lt _ _) (ascending_in _ _ _ _ (Rows i I) P))).
    revert Near. unfold apply, of_list. generalize (affine_map (length (weighting proved))
      (fun i => exact_row (nth i (weighting proved) [])) (fun _ => Exact 0) steps i). clear. intros. unfold row in *.
      cases; lra.
  Qed.

  Lemma domain_inside_true x : domain_inside = true -> in_domain stated [hull stated] x ->
    in_domain proved [hull proved] x.
  Proof.
    intros [Box Ball]%andb_true_iff X. pose proof X as [(? & [<-|[]] & B) _].
    split; [exists (hull proved); eauto using inside_sound with datatypes|]. intros centre radius E. rewrite E in Ball.
    destruct (ball_in_ball centre radius) eqn:Nested; [now apply ball_in_ball_true|now apply box_in_ball_true].
  Qed.

  Theorem implied : implies = true -> upper_bound_holds net proved -> upper_bound_holds net stated.
  Proof.
    unfold implies. rewrite !andb_true_iff, !forallb_forall.
    intros [[[[[Union Domain] Distance] Varying] Outputs] Less%Qle_bool_iff%Qle_Rle].
    assert (Hull : forall x, in_domain stated (hull stated :: union stated) x -> in_domain stated [hull stated] x).
    { intros x [(part & I & W) B]. split; [|easy]. exists (hull stated).
      destruct I as [<-|I%Union]; eauto using inside_sound with datatypes. }
    assert (Wider : forall x, in_domain stated [hull stated] x -> in_domain proved (hull proved :: union proved) x).
    { intros x [(? & [<-|[]] & ?) ?]%(domain_inside_true x Domain). split; eauto with datatypes. }
    intros Holds b x y Biases (X%Hull & Y%Hull & Same). destruct (Holds b x y Biases) as [Defined Bound].
    - do 2 (split; [auto|]). intros i Out. destruct (in_dec Nat.eq_dec i (varying stated)) as [I%Varying%orb_true_iff|];
        [|auto].
      destruct I as [[]%member_spec|Point]; [easy|]. destruct X as [(? & [<-|[]] & X) _], Y as [(? & [<-|[]] & Y) _].
      apply Rminus_diag_uniq, (point_unique _ _ _ Point (X i) (Y i)).
    - split; [easy|]. unfold change, distance in *.
      rewrite <- (measured_alike _ _ _ _ _ Outputs), <- (measured_alike _ _ _ _ _ Distance).
      eapply Rle_trans; [apply Bound|]. apply Rmult_le_compat_r; auto using norm_nonneg.
  Qed.
End Implication.

(** A claim whose lower bound holds and exceeds its upper bound refutes that. *)
Theorem refuted net c : 0 <= Q2R (upper c) < Q2R (lower c) -> lower_bound_holds net c -> ~ upper_bound_holds net c.
Proof.
  intros Order [Zero|(b & x & y & Biases & (X & Y & Same) & Apart & Steep)] Upper; [lra|].
  assert (Wider : forall p, in_domain c (own_boxes c) p -> in_domain c (hull c :: union c) p).
  { unfold own_boxes. intros p [(box & I & ?) ?]. split; [|easy]. exists box. destruct (union c); auto with datatypes. }
  destruct (Upper b x y Biases) as [_ Bound]; [repeat (split; [now apply Wider|]); easy|nra].
Qed.
