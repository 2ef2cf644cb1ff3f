(** The chain of maps w ↦ W S w from the direction to the goal's values: [links] of ellipsoid.py. *)

From Lip Require Export Algebra.Pairings.

(** Slopes in [lower_slope, upper_slope], and then the rounded [weights], which are [exact] if rounding is known to
    have changed none. The tangent of a unit that is not [live] does not matter, so its row counts as 0. *)
Record link := {
  columns : nat; rows : nat;
  lower_slope : nat -> Z; upper_slope : nat -> Z;
  weights : packed; exact : bool; live : nat -> bool }.

Definition map_row (l : link) (i : nat) : zrow := if live l i then weights l i else [].

Definition agree (l : link) (w w' : vector) : Prop := forall i, (i < rows l)%nat -> live l i = true -> w i = w' i.

Definition admissible (l : link) (slopes : vector) : Prop :=
  forall j, (j < columns l)%nat -> IZR (lower_slope l j) <= slopes j <= IZR (upper_slope l j).

(** The link takes w to w', if slopes and weights together have [places] binary places. *)
Definition crosses (places : Z) (l : link) (w w' : vector) : Prop :=
  fits (rows l) (columns l) (map_row l) /\
  exists slopes, admissible l slopes /\ forall i, (i < rows l)%nat ->
    Rabs (two places * w' i - rdot (map_row l i) (fun j => slopes j * w j))
    <= IZR (b2z (live l i && negb (exact l))) * sum (columns l) (fun j => Rabs (slopes j * w j)).

(** The links lead from the first n entries of w to the first n' of w'. *)
Fixpoint leads (places : Z) (links : list link) (n : nat) (w : vector) (n' : nat) (w' : vector) : Prop :=
  match links with
  | [] => n = n' /\ forall i, (i < n)%nat -> w i = w' i
  | l :: links => n = columns l /\ exists next, crosses places l w next /\
                  forall other, agree l next other -> leads places links (rows l) other n' w'
  end.

Section Links.
  Variables (P : problem) (G : goal) (X : region) (b : Z).

  Definition is_live (k i : nat) : bool := negb (is_zero (least (X k i)) && is_zero (most (X k i))).

  Definition slope_before (side : range -> Z) (k : nat) : nat -> Z :=
    match k with O => let one := one P in fun _ => one | S k => fun j => side (X k j) end.

  Definition layer_link (maps : nat -> affine) (k : nat) : link :=
    {| columns := fan_in P k; rows := width P k;
       lower_slope := slope_before least k; upper_slope := slope_before most k;
       weights := mweight (maps k); exact := (0 <? k)%nat && negb (some (width P k) (inexact (maps k)));
       live := memo (width P k) (is_live k) |}.

  (** The entries other than 0, among n from this one on. *)
  Fixpoint nonzero_from (row : nat -> Z) (i n : nat) : zrow :=
    match n with
    | O => []
    | S n => if is_zero (row i) then nonzero_from row (S i) n else (i, Z.shiftl (row i) b) :: nonzero_from row (S i) n
    end.

  Definition goal_entries (r : nat) : zrow := nonzero_from (goal_row G r) 0 (width P (depth P)).

  Definition goal_link : link :=
    {| columns := width P (depth P); rows := count G;
       lower_slope := slope_before least (S (depth P)); upper_slope := slope_before most (S (depth P));
       weights := pack (count G) (memo (count G) goal_entries); exact := false; live _ := true |}.

  Definition links : list link := let maps := rounded P b in map (layer_link maps) (seq 0 (S (depth P))) ++ [goal_link].

  Variable s : state.
  Hypotheses (WF : well_formed P) (L : lies_in P G X s) (Hb : (0 <= b)%Z).

  (** The tangents that link k starts from, but for those of units that are not live, and their slopes. *)
  Definition starts (k : nat) (w : vector) : Prop :=
    forall j, (j < fan_in P k)%nat -> match k with O => w j = st s j | S k => is_live k j = true -> w j = sw s k j end.
  Let slopes (k : nat) : vector :=
    match k with O => fun _ => two (bits P) | S k => fun i => slope s k i * two (bits P) end.

  Lemma sloped k w j : starts k w -> (k <= S (depth P))%nat -> (j < fan_in P k)%nat ->
    slopes k j * w j = two (bits P) * entering s k j /\
    IZR (slope_before least k j) <= slopes k j <= IZR (slope_before most k j).
  Proof.
    intros W K J. specialize (W j J). destruct k; simpl; [rewrite one_real, W by easy; lra|].
    assert (U : is_unit P k j) by (split; [lia|easy]). pose proof (slope_range _ _ _ _ L k j U) as R. split; [|easy].
    rewrite (e_sloped _ _ _ _ L) by easy. destruct is_live eqn:Live; [rewrite W by easy; lra|].
    apply negb_false_iff, andb_prop in Live as [A%Z.eqb_eq B%Z.eqb_eq]. rewrite A, B in R.
    assert (Off : slope s k j * two (bits P) = 0) by lra. rewrite Off. apply (f_equal (Rmult (sw s k j))) in Off. lra.
  Qed.

  Lemma rdot_entering k w r : starts k w -> (k <= S (depth P))%nat -> ascending 0 (fan_in P k) r = true ->
    rdot r (fun j => slopes k j * w j) = rdot r (fun j => two (bits P) * entering s k j).
  Proof. intros W K A. rewrite !(rdot_dense _ _ _ _ A). apply sum_ext. intros. f_equal. now apply sloped. Qed.

  Lemma places : two (b + bits P) = two b * two (bits P).
  Proof. pose proof (bits_large P WF). apply two_plus; lia. Qed.

  Lemma layer_crosses k w : starts k w -> (k <= depth P)%nat ->
    crosses (b + bits P) (layer_link (rounded P b) k) w (fun i => if is_live k i then sw s k i else 0).
  Proof.
    intros W K. unfold crosses, fits, map_row. cbn [layer_link rows columns weights exact live]. unfold memo. split.
    - intros i I. destruct is_live; [now apply rounded_ascends|easy].
    - exists (slopes k). split; [intros j J; apply (sloped k w); auto|]. intros i I.
      assert (U : is_unit P k i) by easy. destruct is_live; [|simpl; cases; lra].
      rewrite rdot_entering, (w_linear _ _ _ _ L), places by (auto using rounded_ascends).
      rewrite (sum_ext _ _ (fun j => Rabs (two (bits P) * entering s k j))) by (intros; f_equal; apply sloped; auto).
      rewrite Rmult_assoc, <- wdot_scale. eapply Rle_trans; [now apply rounded_weight|].
      apply Rmult_le_compat_r; [apply magnitudes_nonneg|].
      destruct some eqn:E; [rewrite andb_false_r; apply b2z_range|].
      rewrite some_false in E. rewrite E by easy. apply b2z_range.
  Qed.

  Lemma nonzero_ascends row n :
    forall first i, (first <= i)%nat -> ascending first (i + n) (nonzero_from row i n) = true.
  Proof using.
    clear. induction n; intros first i I; [easy|]. rewrite Nat.add_succ_r. cbn [nonzero_from].
    destruct is_zero; [|apply ascending_cons; split; [lia|]]; apply (IHn _ (S i)); lia.
  Qed.

  Lemma nonzero_dot row v n : forall i,
    rdot (nonzero_from row i n) v
      = two b * (sum (i + n) (fun j => IZR (row j) * v j) - sum i (fun j => IZR (row j) * v j)).
  Proof using Hb.
    clear - Hb. induction n; intros i; [rewrite Nat.add_0_r; simpl; lra|]. rewrite Nat.add_succ_r.
    specialize (IHn (S i)).
    cbn [nonzero_from Nat.add sum] in *. unfold is_zero. destruct (Z.eqb_spec (row i) 0) as [E|_]; cbn [rdot];
      rewrite IHn, ?shiftl_real, ?E by easy; lra.
  Qed.

  Lemma goal_crosses w : starts (S (depth P)) w -> crosses (b + bits P) goal_link w (row_value P G (se s (depth P))).
  Proof.
    intros W. assert (A : forall r, ascending 0 (width P (depth P)) (goal_entries r) = true)
      by (intros; now apply (nonzero_ascends _ _ 0 0)).
    split; [intros r _; apply A|]. exists (slopes (S (depth P))).
    split; [intros j J; now apply (sloped _ w)|]. intros r _. change (map_row goal_link r) with (goal_entries r).
    rewrite rdot_entering, places, rdot_scale by (try apply A; easy).
    replace (_ - _) with 0; [rewrite Rabs_R0, Rmult_1_l; apply magnitudes_nonneg|].
    unfold row_value, goal_entries. rewrite nonzero_dot. simpl. lra.
  Qed.

  Theorem links_lead : leads (b + bits P) links (dimension P) (st s) (count G) (row_value P G (se s (depth P))).
  Proof.
    enough (H : forall n k w, (k + n = S (depth P))%nat -> starts k w ->
              leads (b + bits P) (map (layer_link (rounded P b)) (seq k n) ++ [goal_link]) (fan_in P k) w
                (count G) (row_value P G (se s (depth P)))) by now apply (H _ 0%nat).
    induction n; intros k w E W.
    - rewrite Nat.add_0_r in E. subst k. split; [easy|]. eexists. split; [now apply goal_crosses|].
      intros other Agree. split; [easy|]. intros. symmetry. now apply Agree.
    - split; [easy|]. eexists. split; [apply layer_crosses; easy || lia|]. intros other Agree.
      apply (IHn (S k)); [lia|].
      intros j J Live. rewrite <- Agree by easy. now rewrite Live.
  Qed.
End Links.
