(** The chain of maps w ↦ W S w from the direction to the goal's values: [links] of ellipsoid.py. *)

From Lip Require Export Algebra.Pairings.

(** Slopes in [lower_slope, upper_slope], and then [map_row], rounded down. A row that is not [live] is 0. *)
Record link := {
  columns : nat; rows : nat;
  lower_slope : nat -> Z; upper_slope : nat -> Z;
  map_row : nat -> zrow; live : nat -> bool }.

Definition admissible (l : link) (slopes : vector) : Prop :=
  forall j, (j < columns l)%nat -> IZR (lower_slope l j) <= slopes j <= IZR (upper_slope l j).

(** The link takes w to w', if slopes and weights together have [places] binary places. *)
Definition crosses (places : Z) (l : link) (w w' : vector) : Prop :=
  fits (rows l) (columns l) (map_row l) /\
  exists slopes, admissible l slopes /\ forall i, (i < rows l)%nat ->
    Rabs (two places * w' i - rdot (map_row l i) (fun j => slopes j * w j))
    <= IZR (b2z (live l i)) * sum (columns l) (fun j => Rabs (slopes j * w j)).

(** The links lead from the first n entries of w to the first n' of w'. *)
Fixpoint leads (places : Z) (links : list link) (n : nat) (w : vector) (n' : nat) (w' : vector) : Prop :=
  match links with
  | [] => n = n' /\ w = w'
  | l :: links => n = columns l /\ exists next, crosses places l w next /\ leads places links (rows l) next n' w'
  end.

Section Links.
  Variables (P : problem) (G : goal) (X : region) (b : Z).

  Definition is_live (k i : nat) : bool := negb (is_zero (least (X k i)) && is_zero (most (X k i))).

  Definition slope_before (side : range -> Z) (k : nat) : nat -> Z :=
    match k with O => let one := one P in fun _ => one | S k => fun j => side (X k j) end.

  Definition layer_link (maps : nat -> affine) (k : nat) : link :=
    let alive := memo (width P k) (is_live k) in
    {| columns := fan_in P k; rows := width P k;
       lower_slope := slope_before least k; upper_slope := slope_before most k;
       map_row := memo (width P k) (fun i => if alive i then mweight (maps k) i else []); live := alive |}.

  Definition goal_entries (r : nat) : zrow := map (fun i => (i, Z.shiftl (goal_row G r i) b)) (seq 0 (width P (depth P))).

  Definition goal_link : link :=
    {| columns := width P (depth P); rows := count G;
       lower_slope := slope_before least (S (depth P)); upper_slope := slope_before most (S (depth P));
       map_row := memo (count G) goal_entries; live _ := true |}.

  Definition links : list link := let maps := rounded P b in map (layer_link maps) (seq 0 (S (depth P))) ++ [goal_link].

  Variable s : state.
  Hypotheses (WF : well_formed P) (L : lies_in P G X s) (Hb : (0 <= b)%Z).

  (** The tangents that link k starts from, and their slopes. *)
  Let tangent (k : nat) : vector := match k with O => st s | S k => fun i => if is_live k i then sw s k i else 0 end.
  Let slopes (k : nat) : vector := match k with O => fun _ => two (bits P) | S k => fun i => slope s k i * two (bits P) end.

  Lemma sloped k j : (k <= S (depth P))%nat -> (j < fan_in P k)%nat ->
    slopes k j * tangent k j = two (bits P) * entering s k j /\
    IZR (slope_before least k j) <= slopes k j <= IZR (slope_before most k j).
  Proof.
    destruct k; intros K J; simpl; [rewrite one_real by easy; lra|].
    assert (U : is_unit P k j) by (split; [lia|easy]). pose proof (slope_range _ _ _ _ L k j U) as R. split; [|easy].
    rewrite (e_sloped _ _ _ _ L) by easy. destruct is_live eqn:Live; [lra|].
    apply negb_false_iff, andb_prop in Live as [A%Z.eqb_eq B%Z.eqb_eq]. rewrite A, B in R.
    assert (slope s k j * two (bits P) = 0) as Off%(f_equal (Rmult (sw s k j))) by lra. lra.
  Qed.

  Lemma rdot_entering k r : (k <= S (depth P))%nat -> ascending 0 (fan_in P k) r = true ->
    rdot r (fun j => slopes k j * tangent k j) = rdot r (fun j => two (bits P) * entering s k j).
  Proof. intros K A. rewrite !(rdot_dense _ _ _ _ A). apply sum_ext. intros. f_equal. now apply sloped. Qed.

  Lemma places : two (b + bits P) = two b * two (bits P).
  Proof. pose proof (bits_large P WF). apply two_plus; lia. Qed.

  Lemma layer_crosses k : (k <= depth P)%nat -> crosses (b + bits P) (layer_link (rounded P b) k) (tangent k) (tangent (S k)).
  Proof.
    intros K. unfold crosses, fits. cbn [layer_link rows columns map_row live]. unfold memo. split.
    - intros i I. destruct is_live; [now apply rounded_ascends|easy].
    - exists (slopes k). split; [intros j J; apply sloped; [lia|easy]|]. intros i I. cbn [tangent].
      assert (U : is_unit P k i) by easy. destruct is_live; [|simpl; cases; lra].
      rewrite rdot_entering, (w_linear _ _ _ _ L), places by (auto using rounded_ascends).
      rewrite (sum_ext _ _ (fun j => Rabs (two (bits P) * entering s k j))) by (intros; f_equal; apply sloped; auto).
      rewrite Rmult_assoc, <- wdot_scale. eapply Rle_trans; [now apply rounded_weight|].
      apply Rmult_le_compat_r; [apply magnitudes_nonneg|apply b2z_range].
  Qed.

  Lemma goal_entries_ascend r : ascending 0 (width P (depth P)) (goal_entries r) = true.
  Proof.
    unfold goal_entries. set (f := fun i => _).
    enough (forall n m, ascending m (m + n) (map f (seq m n)) = true) as H by apply (H _ 0%nat).
    induction n; intros m; [easy|]. apply ascending_cons. split; [lia|]. rewrite Nat.add_succ_r. apply (IHn (S m)).
  Qed.

  Lemma goal_crosses : crosses (b + bits P) goal_link (tangent (S (depth P))) (row_value P G (se s (depth P))).
  Proof.
    split; [intros r _; apply goal_entries_ascend|]. exists (slopes (S (depth P))).
    split; [intros j J; now apply sloped|]. intros r _. cbn [goal_link map_row live]. unfold memo.
    rewrite rdot_entering, places by (try apply goal_entries_ascend; easy).
    replace (_ - _) with 0; [rewrite Rabs_R0, Rmult_1_l; apply magnitudes_nonneg|].
    assert (App : forall p q v, rdot (p ++ q) v = rdot p v + rdot q v) by (induction p as [|[]]; intros; simpl; rewrite ?IHp; lra).
    unfold row_value, goal_entries. induction (width P (depth P)) as [|n IH]; [simpl; lra|].
    rewrite seq_S, map_app, App. cbn [sum map rdot Nat.add entering] in *. rewrite shiftl_real by easy. lra.
  Qed.

  Theorem links_lead : leads (b + bits P) links (dimension P) (st s) (count G) (row_value P G (se s (depth P))).
  Proof.
    enough (H : forall n k, (k + n = S (depth P))%nat ->
              leads (b + bits P) (map (layer_link (rounded P b)) (seq k n) ++ [goal_link]) (fan_in P k) (tangent k)
                (count G) (row_value P G (se s (depth P)))) by now apply (H _ 0%nat).
    induction n; intros k E.
    - rewrite Nat.add_0_r in E. subst k. split; [easy|]. eexists. split; [apply goal_crosses|easy].
    - split; [easy|]. exists (tangent (S k)). split; [apply layer_crosses; lia|apply (IHn (S k)); lia].
  Qed.
End Links.
