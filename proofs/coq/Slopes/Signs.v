(** The signs that the Jacobian's entries can have: the counterpart of signs.py. Nothing is rounded here, so a slope
    that is 0 stays 0.

    An entry is a sum over paths of products of weights and slopes. It can be positive only if one of these can. *)

From Lip Require Export Slopes.Rising Rules.Points.

Definition may_have (sign : Z) (c : real) : bool :=
  match c with
  | Exact q => (0 <? sign * Qnum q)%Z
  | Surd f terms => existsb (fun t => 0 <? sign * Qnum f * Qnum (snd t))%Z terms
  end.

Lemma may_have_not sign c : may_have sign c = false -> IZR sign * real_value c <= 0.
Proof.
  assert (Den : forall q, 0 < / IZR (Zpos (Qden q))) by (intros; now apply Rinv_0_lt_compat, IZR_lt).
  destruct c as [q|f terms]; cbn [may_have real_value].
  - intros H%Z.ltb_ge%IZR_le. rewrite mult_IZR in H. specialize (Den q). unfold Q2R. nra.
  - induction terms as [|[v q] terms IH]; cbn [existsb roots snd]; [lra|].
    intros [H%Z.ltb_ge%IZR_le ?%IH]%orb_false_iff.
    rewrite !mult_IZR in H. assert (0 <= / sqrt (Q2R v)).
    { destruct (sqrt_pos (Q2R v)) as [?%Rinv_0_lt_compat| <-]; rewrite ?Rinv_0; lra. }
    assert (Rest : 0 <= / IZR (Zpos (Qden f)) * / IZR (Zpos (Qden q)) * / sqrt (Q2R v))
      by (repeat apply Rmult_le_pos; auto using Rlt_le).
    apply (Rmult_le_compat_r _ _ _ Rest) in H. set (root := sqrt _) in *. unfold Q2R in *. lra.
Qed.

(** Where a coefficient may be positive, and where negative. *)
Definition masks := ((nat -> bool) * (nat -> bool))%type.

Section Signs.
  Variable P : problem.

  (** A 1 wherever the exact weight may have this sign. *)
  Definition signed_support (sign : Z) : nat -> packed :=
    memo (S (depth P)) (fun k => pack (width P k) (fun i =>
      map (fun p => (fst p, b2z (may_have sign (snd p)))) (weight P k i))).

  Variables (positive negative : nat -> packed) (X : region).

  (** From the outputs of layer k + 1 to those of layer k. *)
  Definition masks_before (k : nat) (after : masks) : masks :=
    let '(n, m, layer) := (width P k, width P (S k), X (S k)) in
    let rises i := (0 <? most (layer i))%Z in
    let falls i := (least (layer i) <? 0)%Z && match smooth P (S k) i with Some c => negb (rising c) | None =>
      true end in
    let through (same other : nat -> bool) := memo m (fun i => b2z (same i && rises i || other i && falls i)) in
    let (plus, minus) := (through (fst after) (snd after), through (snd after) (fst after)) in
    let reached same other := let (a, b) := (vecmat n m same (positive (S k)), vecmat n m other (negative (S k))) in
                              fun j => (0 <? a j)%Z || (0 <? b j)%Z in
    (reached plus minus, reached minus plus).

  Fixpoint masks_back (k : nat) (after : masks) : masks :=
    match k with O => after | S k => masks_back k (masks_before k after) end.

  (** On the inputs, for output r. *)
  Definition possible_signs (r : nat) : masks := masks_back (depth P) (fun i => (i =? r)%nat, fun _ => false).

  Variables (G : goal) (s : state).
  Hypotheses (WF : well_formed P) (In : lies_in P G X s).
  Hypotheses (Positive : positive = signed_support 1) (Negative : negative = signed_support (-1)).

  (** Each tangent of the layer, times c, opposes every sign that its coefficient may have. *)
  Definition opposed (c : R) (k : nat) (M : masks) : Prop := forall j, (j < width P k)%nat ->
    (fst M j = true -> c * se s k j <= 0) /\ (snd M j = true -> 0 <= c * se s k j).

  Lemma support_reached sign k (marked : nat -> bool) i p : is_unit P (S k) i -> marked i = true ->
    List.In p (weight P (S k) i) -> may_have sign (snd p) = true ->
    (0 <? vecmat (width P k) (width P (S k)) (fun i => b2z (marked i)) (signed_support sign (S k)) (fst p))%Z = true.
  Proof.
    intros U Marked I May. unfold vecmat, combination.
    rewrite (proj2 (Nat.ltb_lt _ (width P k)) (ascending_in _ _ _ _ (rows_ascend P WF _ _ U) I)).
    apply Z.ltb_lt, lt_IZR.
    rewrite zsum_real. cbn [signed_support memo row_at]. unfold signed_support, memo, entry. cbn [row_at].
    set (f := fun p : nat * real => _). set (at_ := fun j => b2z (j =? fst p)%nat).
    assert (Row : forall r, (0 <= zdot (map f r) at_ /\ (List.In p r -> 0 < zdot (map f r) at_))%Z).
    { induction r as [|q r [? IH]]; [easy|]. cbn [map]. unfold f at 1 3. cbn [zdot]. unfold at_ at 1 3.
      split; [|intros [->|?%IH]];
        rewrite ?May, ?Nat.eqb_refl; try destruct (may_have sign (snd q)), (fst q =? fst p)%nat; cbn [b2z]; lia. }
    eapply Rlt_le_trans; [|apply (sum_term _ _ i (proj2 U))]; cbv beta.
    - rewrite Marked. apply IZR_lt. specialize (Row (weight P (S k) i)). cbn [b2z]. intuition lia.
    - intros l _. apply IZR_le. specialize (Row (weight P (S k) l)). destruct (marked l); cbn [b2z]; lia.
  Qed.

  Lemma opposed_step c k M : (k < depth P)%nat -> opposed c k (masks_before k M) -> opposed c (S k) M.
  Proof.
    intros K Before i I. assert (U : is_unit P (S k) i) by easy. unfold masks_before, memo in Before.
    subst positive negative.
    set (rises := fun i => (0 <? most (X (S k) i))%Z).
    set (falls := fun i => (least (X (S k) i) <? 0)%Z && match smooth P (S k) i with Some c => negb (rising c) | None =>
      true end).
    set (plus := fun i => fst M i && rises i || snd M i && falls i).
    set (minus := fun i => snd M i && rises i || fst M i && falls i).
    assert (Sum : forall c (marked : nat -> bool), marked i = true ->
      (forall j, (j < width P k)%nat ->
         ((0 <? vecmat (width P k) (width P (S k)) (fun i => b2z (marked i)) (signed_support 1 (S k)) j)%Z = true ->
           c * se s k j <= 0) /\
         ((0 <? vecmat (width P k) (width P (S k)) (fun i => b2z (marked i)) (signed_support (-1) (S k)) j)%Z = true ->
           0 <= c * se s k j)) ->
      c * sw s (S k) i <= 0).
    { clear Before. intros d marked Marked H. rewrite (w_linear _ _ _ _ In) by easy. cbn [entering].
      assert (Terms : forall p, List.In p (weight P (S k) i) -> real_value (snd p) * (d * se s k (fst p)) <= 0).
      { intros p Hp. destruct (H (fst p) (ascending_in _ _ _ _ (rows_ascend P WF _ _ U) Hp)) as [A B].
        pose proof (fun E => A (support_reached 1 k marked i p U Marked Hp E)) as A'.
        pose proof (fun E => B (support_reached (-1) k marked i p U Marked Hp E)) as B'. clear A B H.
        generalize (may_have_not 1 (snd p)) (may_have_not (-1) (snd p)).
        generalize dependent (d * se s k (fst p)). generalize (real_value (snd p)). clear.
        intros w v. destruct (Rtotal_order v 0) as [|[->|]], (may_have 1 _), (may_have (-1) _); intuition nra. }
      clear H. induction (weight P (S k) i) as [|[j w] r IH]; simpl; [lra|].
      pose proof (Terms _ (or_introl eq_refl)). simpl in *. lapply IH; [lra|auto]. }
    assert (Plus : plus i = true -> c * sw s (S k) i <= 0).
    { intros E. apply (Sum c plus E). intros j [A B]%Before. cbn [fst snd] in A, B.
      split; intros R; [apply A|apply B]; apply orb_true_iff; auto. }
    assert (Minus : minus i = true -> - c * sw s (S k) i <= 0).
    { intros E. apply (Sum (- c) minus E). intros j [A B]%Before. cbn [fst snd] in A, B.
      split; intros R; [lapply B|lapply A]; try lra; apply orb_true_iff; auto. }
    clear Sum Before. pose proof (slope_range _ _ _ _ In _ _ U) as Range. pose proof (two_pos _ (bits_nonneg P WF)).
    assert (Rises : rises i = false -> slope s (S k) i <= 0) by (intros ?%Z.ltb_ge%IZR_le; nra).
    assert (Falls : falls i = false -> 0 <= slope s (S k) i).
    { intros [?%Z.ltb_ge%IZR_le|E]%andb_false_iff; [nra|]. pose proof (slope_true _ _ _ _ In _ _ U) as T.
      unfold unit_slope in T.
      destruct (smooth P (S k) i); [|easy]. apply negb_false_iff in E. exact (rising_slope _ _ _ E T). }
    rewrite (e_sloped _ _ _ _ In) by easy. unfold plus, minus in *. clear Range.
    clear - Plus Minus Rises Falls. destruct (Rtotal_order (slope s (S k) i) 0) as [|[->|]]; [|split; intros; lra|].
    - destruct (falls i); [|intuition lra]. split; intros E; rewrite E, orb_true_r in *; [lapply Minus|lapply Plus];
        easy || nra.
    - destruct (rises i); [|intuition lra]. split; intros E; rewrite E in *; [lapply Plus|lapply Minus]; easy || nra.
  Qed.

  Theorem signs_possible c r : (r < width P (depth P))%nat -> opposed c 0 (possible_signs r) ->
    c * se s (depth P) r <= 0.
  Proof.
    intros R H. enough (G' : forall k M, (k <= depth P)%nat -> opposed c 0 (masks_back k M) -> opposed c k M).
    { apply (G' _ _ (le_n _) H r R), Nat.eqb_refl. }
    induction k; intros M K Start; [easy|]. apply opposed_step, IHk; easy || lia.
  Qed.
End Signs.
