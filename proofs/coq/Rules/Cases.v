(** Inner nodes of a proof: the counterpart of branching.py. A bound on every child is a bound on the parent. *)

From Lip Require Export Rules.Faces Rules.Convexity.

Definition case := (goal * region)%type.

Definition unfixed (P : problem) (G : goal) : bool := every (dimension P) (fun j => if fixed G j then false else true).

Section Children.
  Variables (P : problem) (G : goal) (X : region) (node : json).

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
    if rule == "direction" then having node ["index"%string] (fun _ => direction) else
    require unfixed P G else "a rule must come before the cases of the direction";
    if rule == "rows" then having node [] (fun _ => rows)
    else if rule == "vertices" then having node [] (fun _ => vertices)
    else if rule == "faces" then having node [] (fun _ => do Ys <- faces P; Ok (map (pair G) Ys))
    else do Ys <- subregions P X node rule; Ok (map (pair G) Ys).
End Children.

Section Soundness.
  Variables (P : problem) (bound : R).
  Hypothesis WF : well_formed P.

  (** The goal is bounded at the generic points of the case. *)
  Definition settles (c : case) : Prop := forall z s t,
    generic P z s t -> contains P (snd c) z -> in_face P (fst c) t -> goal_value P (fst c) (output P s t) <= bound.

  (** A point that is generic for one direction need not be for another. So the cases of a direction must bound
      every state, as leaves do. *)
  Definition proves (c : case) : Prop := if unfixed P (fst c) then settles c else bounded_by P (fst c) (snd c) bound.

  Lemma bounded_proves G X : bounded_by P G X bound -> proves (G, X).
  Proof.
    intros B. unfold proves. destruct (unfixed _ _); [|easy]. intros z s t ? ? ?. now apply (bounded_at P G X z).
  Qed.

  Lemma proves_settles c : proves c -> settles c.
  Proof.
    unfold proves. destruct (unfixed _ _); [easy|]. intros B z s t ? ? ?. now apply (bounded_at P _ (snd c) z).
  Qed.

  Lemma proves_fixed G X f i v S t : proves (fixing G X f) -> (i < dimension P)%nat -> f i = Some v ->
    lies_in P G X S ->
    in_face P (fst (fixing G X f)) t -> goal_value P G (output P (slope S) t) <= bound.
  Proof.
    unfold proves. intros B Hi F L Face. destruct (unfixed _ _) eqn:E.
    - apply (proj1 (every_true _ _) E) in Hi. simpl in Hi. now rewrite F in Hi.
    - exact (redirected P G _ X S t bound WF L Face B).
  Qed.

  Lemma output_linear s a b u v t : (forall j, (j < dimension P)%nat -> t j = a * u j + b * v j) ->
    forall i, (i < width P (depth P))%nat -> output P s t i = a * output P s u i + b * output P s v i.
  Proof. intros H i Hi. now apply direction_linear. Qed.

  Lemma output_convex s G : convex (dimension P) (fun t => goal_value P G (output P s t)).
  Proof. intros u v w l b Hl H. apply goal_convex with l; [easy|]. now apply output_linear. Qed.

  Lemma generic_opposite z s t : generic P z s t -> generic P z s (fun j => - t j).
  Proof.
    intros [? ? Still]. split; auto. intros k i U R Z.
    rewrite (direction_linear P s (-1) 0 t t), Still; intros; easy || lra.
  Qed.

  Definition paired (y : nat -> Z) (e : vector) : R := sum (width P (depth P)) (fun i => IZR (y i) * e i).

  (** The ball is symmetric, so a bound on a signed value is a bound on its magnitude. *)
  Lemma single_magnitude X y z s t : settles (single X y) -> generic P z s t -> contains P X z ->
    norm (norm_in P) (dimension P) t <= 1 -> Rabs (paired y (output P s t)) <= bound.
  Proof.
    intros S Gen C Ball.
    assert (Up : forall t, generic P z s t -> norm (norm_in P) (dimension P) t <= 1 -> paired y (output P s t) <= bound)
      by (intros; now apply (S z)).
    pose proof (Up t Gen Ball). enough (- paired y (output P s t) <= bound) by (cases; lra).
    eapply Rle_trans; [|apply (Up _ (generic_opposite _ _ _ Gen))].
    - unfold paired. one_sum. apply sum_le. intros i Hi.
      rewrite (output_linear s (-1) 0 t t (fun j => - t j)); intros; easy || lra.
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

  Lemma rows_cover G X cs : rows P G X = Ok cs -> (forall c, In c cs -> settles c) -> settles (G, X).
  Proof.
    intros H S z s t Gen C [Ball _]. step H as Some%Nat.ltb_lt. eapply Rle_trans; [apply goal_norm|]. simpl fst.
    destruct (norm_out P); [|easy|step H as _]; injection H as <-.
    - assert (B : forall r, (r < count G)%nat -> Rabs (row_value P G (output P s t) r) <= bound).
      { intros r Hr. apply (single_magnitude X _ z); auto.
        apply S, (in_map (fun r => single X (goal_row G r))), in_seq. lia. }
      apply norm_inf_le. split; [|easy]. eapply Rle_trans; [apply Rabs_pos|apply B, Some].
    - destruct (signed_attains G (output P s t) (count G - 1)) as (y & I & B).
      replace (Datatypes.S (count G - 1)) with (count G) in B by lia.
      eapply Rle_trans; [apply B|]. apply (single_magnitude X _ z); auto. now apply S, in_map.
  Qed.

  Lemma direction_covers G X node cs : direction P G X node = Ok cs -> (forall c, In c cs -> proves c) ->
    bounded_by P G X bound.
  Proof.
    intros H S s L. rewrite (goal_value_ext _ _ _ _ (fun i => state_output P G X s i WF L)).
    destruct (in_ball _ _ _ _ L) as [Ball Fixed]. set (t := st s) in *.
    step H as i Hi%below_ok. destruct (norm_in P) eqn:K, (fixed G i); try easy.
    injection H as <-. apply norm_inf_le in Ball as [_ Cube].
    assert (Side : forall c, Rabs (IZR c) <= 1 ->
      in_face P (fst (fixing G X (set (fixed G) i (Some c)))) (set t i (IZR c))).
    { intros c Hc. split; [rewrite K; apply norm_inf_le; split; [lra|]|]; intros j; simpl; unfold set;
        destruct (j =? i)%nat; auto; congruence. }
    apply (convex_side _ _ t i _ (output_convex _ G)); [auto|..];
      (eapply (proves_fixed G X _ i); [apply S; left + (right; left); reflexivity|easy| |easy|apply Side; cases; lra];
       unfold set; now rewrite Nat.eqb_refl).
  Qed.

  Lemma vertices_cover G X cs : vertices P G X = Ok cs -> (forall c, In c cs -> proves c) -> bounded_by P G X bound.
  Proof.
    intros H S s L. rewrite (goal_value_ext _ _ _ _ (fun i => state_output P G X s i WF L)).
    destruct (in_ball _ _ _ _ L) as [Ball _]. unfold vertices in H. destruct (norm_in P) eqn:K; try easy.
    assert (0 < dimension P /\
      cs = flat_map (fun i => [vertex G X i (-1); vertex G X i 1]) (seq 0 (dimension P)))%nat as [Hn ->]
      by (destruct (dimension P); [easy|split; [lia|congruence]]).
    apply (convex_cross _ _ _ (output_convex _ G)); auto. intros i Hi.
    assert (Corner : forall c, Rabs (IZR c) <= 1 -> in_face P (fst (vertex G X i c)) (axis i (IZR c))).
    { intros c Hc. split; [rewrite K|]; simpl; unfold axis, set.
      - rewrite (sum_single _ _ i Hi), Nat.eqb_refl; [easy|]. intros j _ ->%Nat.eqb_neq. apply Rabs_R0.
      - intros j v _. destruct (j =? i)%nat; congruence. }
    split; (eapply (proves_fixed G X _ i); [|easy| |easy|apply Corner; cases; lra];
            [apply S, in_flat_map; exists i; rewrite in_seq; simpl; intuition lia|unfold set;
              now rewrite Nat.eqb_refl]).
  Qed.

  Theorem children_cover G X node rule cs :
    children P G X node rule = Ok cs -> (forall c, In c cs -> proves c) -> proves (G, X).
  Proof.
    unfold children. intros H S. destruct (rule == "direction").
    { step H as _ _. eauto using bounded_proves, direction_covers. }
    step H as Free. destruct (rule == "rows"); [|destruct (rule == "vertices"); [|destruct (rule == "faces")]].
    2: { step H as _ _. eauto using bounded_proves, vertices_cover. }
    all: unfold proves; cbn [fst]; rewrite Free.
    - step H as _ _. eauto using rows_cover, proves_settles.
    - step H as _ _. step H as Ys E. injection H as <-. intros z s t Gen _ Face.
      destruct (faces_cover P Ys z s t WF E Gen) as (Y & z' & s' & I & Gen' & C & Same).
      rewrite <- (goal_value_ext _ _ _ _ Same). now apply (proves_settles _ (S _ (in_map (pair G) _ _ I)) z').
    - step H as Ys E. injection H as <-. intros z s t Gen C.
      destruct (subregions_keep P z WF (generic_point _ _ _ _ Gen) _ _ _ _ E C) as (Y & I & CY).
      now apply (proves_settles _ (S _ (in_map (pair G) _ _ I)) z).
  Qed.
End Soundness.
