(** From cells to the claim. A tree halves boxes into cells, and what holds in both halves holds in the whole: for
    the rate because a segment crosses the cut at a point of both. *)

From Lip Require Rules.Convexity.
From Lip Require Export Loops.Tubes.

Definition halves (cell : ends) (axis : nat) : ends * ends :=
  let (lower, upper) := cell in
  let cut := down (lower axis + upper axis) 1 in ((lower, set upper axis cut), (set lower axis cut, upper)).

(** The leaves of trees that are listed level by level, each cell as the axis along which it is halved. [now] is the
    rest of a level, and [next] the level after it, backwards. *)
Fixpoint divided (tree : list (option nat)) (now next leaves : list ends) : result (list ends) :=
  match tree with
  | [] => match now ++ next with [] => Ok leaves | _ => Rejected "the tree lacks a cell" end
  | axis :: tree =>
      match (match now with [] => (rev_append next [], []) | _ => (now, next) end), axis with
      | ([], _), _ => Rejected "the tree goes on after its last cell"
      | (cell :: now, next), None => divided tree now next (cell :: leaves)
      | (cell :: now, next), Some a => let (low, high) := halves cell a in divided tree now (high :: low :: next) leaves
      end
  end.

Lemma divided_covers (Good : ends -> Prop) all :
  (forall cell a, Good (fst (halves cell a)) -> Good (snd (halves cell a)) -> Good cell) -> Forall Good all ->
  forall tree now next leaves, divided tree now next leaves = Ok all ->
    Forall Good now /\ Forall Good next /\ Forall Good leaves.
Proof.
  intros Glue All. induction tree as [|axis tree IH]; intros now next leaves H; cbn [divided] in H.
  { destruct now, next; try easy. now injection H as ->. }
  destruct (match now with [] => _ | _ => _ end) as [[|cell now'] next'] eqn:Level; [easy|].
  assert (Forall Good (cell :: now') /\ Forall Good next' /\ Forall Good leaves) as (Now & ? & ?).
  { destruct axis as [a|]; [specialize (Glue cell a); destruct halves|]; apply IH in H; rewrite !Forall_cons_iff in
    *; tauto. }
  destruct now; injection Level; [|now intros -> -> ->]. intros _ E. rewrite <- E, <- rev_alt in Now.
  apply Forall_rev in Now. now rewrite rev_involutive in Now.
Qed.

Section Coverings.
  Variables (c : loop_claim) (T : tubes).

  Lemma in_half cell a z : in_cell c T cell z -> let cut := IZR (down (fst cell a + snd cell a) 1) in
    (z a * two (places T) <= cut -> in_cell c T (fst (halves cell a)) z) /\
    (cut <= z a * two (places T) -> in_cell c T (snd (halves cell a)) z).
  Proof.
    destruct cell as [lower upper]. intros H cut. subst cut.
    split; intros ? j J%H; cbn [halves fst snd] in *; unfold set;
      destruct (Nat.eqb_spec j a) as [->|]; lra.
  Qed.

  Lemma some_leaf tree roots all root z : divided tree roots [] [] = Ok all -> In root roots -> in_cell c T root z ->
    exists cell, In cell all /\ in_cell c T cell z.
  Proof.
    intros H. apply (divided_covers (fun root => in_cell c T root z -> exists cell, In cell all /\ in_cell c T cell z))
      in H as [H _].
    - rewrite Forall_forall in H. apply H.
    - intros cell a Low High [L R]%(in_half _ a).
      destruct (Rle_or_lt (z a * two (places T)) (IZR (down (fst cell a + snd cell a) 1))); auto with real.
    - apply Forall_forall. eauto.
  Qed.

  Variables (f : vector -> vector) (r : R).
  Hypothesis Rate : 0 <= r.

  Definition contracts_on (cell : ends) : Prop :=
    forall x y, in_cell c T cell (own c x) -> in_cell c T cell (own c y) -> apart c (f x) (f y) <= r * apart c x y.

  Lemma weighted_minus x y i :
    apply (loop_weighting c) (minus x y) i = apply (loop_weighting c) x i - apply (loop_weighting c) y i.
  Proof using. unfold apply, minus. induction (nth i _ _) as [|[]]; simpl; lra. Qed.

  Lemma halves_contract cell a : contracts_on (fst (halves cell a)) -> contracts_on (snd (halves cell a)) ->
    contracts_on cell.
  Proof.
    intros Low High x y X Y. set (cut := IZR (down (fst cell a + snd cell a) 1)). set (u := two (places T)).
    assert (Crossing : own c x a * u < cut <= own c y a * u \/ own c y a * u <= cut < own c x a * u -> exists m,
              in_cell c T (fst (halves cell a)) (own c m) /\ in_cell c T (snd (halves cell a)) (own c m) /\
              apart c x m + apart c m y <= apart c x y).
    { intros Sides. set (s := (cut - own c x a * u) / (own c y a * u - own c x a * u)).
      assert (S : s * (own c y a * u - own c x a * u) = cut - own c x a * u) by (unfold s; field; lra). clearbody s.
      assert (0 <= s <= 1) by (destruct Sides; split; nra). set (m j := (1 - s) * x j + s * y j). exists m.
      assert (M : forall i, apply (loop_weighting c) m i
        = (1 - s) * apply (loop_weighting c) x i + s * apply (loop_weighting c) y i)
        by (intros; apply dot_linear).
      assert (Own : forall i, own c m i * u = (1 - s) * (own c x i * u) + s * (own c y i * u))
        by (intros; unfold own; rewrite !weighted_minus, M; lra).
      destruct (in_half cell a (own c m)) as [L R].
      { intros j J. generalize (X j J) (Y j J). fold u. rewrite Own. generalize (own c x j * u) (own c y j * u). intros.
        nra. }
      fold u cut in L, R. rewrite Own in L, R. split; [apply L; lra|]. split; [apply R; lra|].
      enough (apart c x m <= s * apart c x y /\ apart c m y <= (1 - s) * apart c x y) by lra.
      split; (apply Convexity.norm_scaled; [lra|]); intros; rewrite !weighted_minus, M; lra. }
    assert (Triangle : forall m, apart c (f x) (f y) <= apart c (f x) (f m) + apart c (f m) (f y))
      by (intros; apply norm_triangle; intros; rewrite !weighted_minus; lra).
    destruct (in_half _ a _ X) as [LX RX], (in_half _ a _ Y) as [LY RY]. fold u cut in LX, RX, LY, RY.
    assert (Sides : own c x a * u <= cut /\ own c y a * u <= cut \/ cut <= own c x a * u /\ cut <= own c y a * u \/
                    own c x a * u < cut <= own c y a * u \/ own c y a * u <= cut < own c x a * u) by lra.
    destruct Sides as [[]|[[]|Sides]]; auto. destruct (Crossing Sides) as (m & L & R & Short). specialize (Triangle m).
    apply (Rmult_le_compat_l r) in Short; [|easy]. destruct Sides as [[]|[]].
    - specialize (Low x m ltac:(apply LX; lra) L). specialize (High m y R ltac:(auto)). lra.
    - specialize (High x m ltac:(apply RX; lra) R). specialize (Low m y L ltac:(auto)). lra.
  Qed.
End Coverings.
