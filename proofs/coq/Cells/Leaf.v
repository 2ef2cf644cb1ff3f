(** The second-order leaf: a tree of cells, and on each a Jacobian that is affine in the inputs. The counterpart of
    second_order/cells.py and leaf.py, argued in second-order.md. *)

From Lip Require Export Cells.Jacobian Cells.Norms.
From Lip Require Rules.Linear Rules.Ranges.
From Lip Require Import Rules.Convexity Base.Json.

(** The cells in the tree's order, level by level. [now] is the rest of a level, and [next] the one after, reversed. *)
Fixpoint divided (tree : list (option nat)) (now next leaves : list span) : result (list span) :=
  let (now, next) := match now with [] => (rev_append next [], []) | _ => (now, next) end in
  match tree, now with
  | [], [] => Ok leaves
  | [], _ => Rejected "the tree lacks a cell"
  | _, [] => Rejected "the tree goes on after its last cell"
  | None :: tree, c :: now => divided tree now next (c :: leaves)
  | Some i :: tree, c :: now =>
      let cut := down (bottom c i + top c i) 1 in
      divided tree now (Build_span (set (bottom c) i cut) (top c) :: Build_span (bottom c) (set (top c) i cut) :: next)
        leaves
  end.

(** The inputs along which cells are halved. Each other input is a point, but for rounding. *)
Definition is_axis (P : problem) : nat -> bool :=
  memo (width P 0) (fun i => let r := Ranges.whole P 0 i in (1 <? high r - low r)%Z).

Definition read_halving (axes : selection nat) (v : json) : result (option nat) :=
  do a <- integer (-1) (Z.of_nat (chosen axes) - 1) v;
    Ok (if (a <? 0)%Z then None else Some (choice axes (Z.to_nat a))).

Definition read_unit (P : problem) (v : json) : result nat :=
  do j <- integer (Z.of_nat (width P 0)) (Z.of_nat (size P) - 1) v; Ok (Z.to_nat j).

Definition read_roles (P : problem) (v : json) : result (nat -> roles) :=
  do items <- sequence v;
  do pairs <- each (fun pair => do units <- sequence_of 2 pair; each (read_unit P) units) items;
  let links := flat_map (fun p => let (u, v) := (nth 0 p O, nth 1 p O) in [(u, (false, v)); (v, (true, u))]) pairs in
  let role := memo (S (depth P)) (fun k => let start := first P k in memo (width P k) (fun i =>
    option_map (fun l => (fst (snd l), snd (snd l) - start)%nat) (find (fun l => fst l =? start + i)%nat links))) in
  require (zsum (S (depth P)) (fun k => zsum (width P k)
    (fun i => if role k i then 1 else 0)) =? Z.of_nat (length links))%Z
    else "a unit may be in only one pair";
  Ok role.

Definition cells_bound (P : problem) (G : goal) (X : region) (role : nat -> roles) (own : nat -> nat -> bool) (signs :
  nat)
  (cells : list span) : Z :=
  let '(A, axis, cell) := (rewritten P role, is_axis P, selected (Build_span (fun _ => 0%Z) (fun _ => 0%Z)) cells) in
  let (tangents, axes) := (first_tangents P A, length (indices (width P 0) axis)) in
  zmax (chosen cell) (parallel (chosen cell) (fun c =>
    let F := advance_to P X role A own (enter P axis tangents (choice cell c)) (depth P) in
    jacobian_bound P G signs (Nat.min (Nat.min signs axes) (shared F))
      (memo (count G) (fun r => jacobian_row P A F (goal_row G r))))).

Definition cells_leaf : leaf := fun P G X node =>
  do _ <- record node ["rule"; "tree"; "pairs"; "symbols"; "signs"]%string [];
  require every (S (depth P)) (fun k => every (width P k) (ranged P k)) else "the rule cells needs bounds on all units";
  do tree <- sequence (field node "tree");
  do tree <- each (read_halving (pick (width P 0) (is_axis P))) tree;
  do cells <- divided tree [Build_span (fun i => low (X O i)) (fun i => high (X O i))] [] [];
  do role <- read_roles P (field node "pairs");
  do units <- sequence (field node "symbols");
  do units <- each (read_unit P) units;
  let marks := map (fun j => (j, 1%Z)) units in
  require ascending 0 (size P) marks else "the units with symbols must be in increasing order";
  let marked := scattered (size P) marks in
  let own k := let start := first P k in fun i => negb (marked (start + i)%nat =? 0)%Z in
  do signs <- below 9 (field node "signs");
  if (dimension P =? 0)%nat || Linear.is_empty P X then Ok 0%Q else
  require valid_pairs P role else "a pair must be two squares of one layer, whose difference the next layer takes";
  Ok (fixed_point (cells_bound P G X role own signs cells) (bits P)).

Lemma divided_covers n x : forall tree now next leaves cells, divided tree now next leaves = Ok cells ->
  Exists (fun c => inside n c x) (now ++ next ++ leaves) -> Exists (fun c => inside n c x) cells.
Proof.
  set (Q c := inside n c x). assert (Turn : forall now next leaves, Exists Q (now ++ next ++ leaves) ->
    let (now, next) := match now with [] => (rev_append next [], []) | _ => (now, next) end in
    Exists Q (now ++ next ++ leaves) /\ (now = [] -> next = [])).
  { intros [|] next leaves; [|easy]. rewrite <- rev_alt, !Exists_app. intuition auto using Exists_rev. }
  induction tree as [|a tree IH]; intros now next leaves cells H In%Turn; cbn [divided] in H;
    destruct (match now with [] => _ | _ => _ end) as [[|c now'] next'], In as [In Last]; try (now destruct a);
      try easy.
  - injection H as <-. now rewrite Last in In.
  - destruct a as [i|]; apply IH in H; auto; rewrite !Exists_app, !Exists_cons in *; [|tauto].
    destruct In as [[I|]|]; [|tauto..]. right. left. set (cut := down _ 1).
    destruct (Rle_dec (IZR cut) (x i)); [left|right; left]; intros j ?%I; unfold set; cbn [bottom top];
      destruct (Nat.eqb_spec j i) as [->|]; lra.
Qed.

Theorem cells_leaf_sound : sound_leaf cells_leaf.
Proof.
  intros P G X node bound WF H s L. assert (Bits : (0 <= bits P)%Z) by (destruct WF; lia). pose proof (two_pos _ Bits).
  step H as _ _. step H as All. step H as items _. step H as tree _. step H as cells Cells. step H as role _.
  step H as listed _. step H as units _. step H as _. step H as signs _.
  assert (Ranged : forall k i, is_unit P k i -> ranged P k i = true).
  { intros k i [K I]. rewrite every_true in All. now apply (proj1 (every_true _ _) (All k ltac:(lia))). }
  assert (Scaled : forall v, (forall r, row_value P G (se s (depth P)) r * two (bits P) = v r) ->
    goal_value P G (se s (depth P)) <= / two (bits P) * norm (norm_out P) (count G) v).
  { intros v E. eapply Rle_trans; [apply goal_norm|]. apply norm_scaled; [now apply Rlt_le, Rinv_0_lt_compat|].
    intros r _. rewrite <- E. field. lra. }
  destruct (Nat.eqb_spec (dimension P) 0) as [None|Some]; [|destruct (Linear.is_empty P X) eqn:Empty]; cbn [orb] in H.
  - injection H as <-. eapply Rle_trans; [apply
      (Scaled _ (row_by_gradient P G X (fun _ _ => Datatypes.None) s WF L (no_roles P)))|].
    rewrite None, Q2R_zero. eapply Rle_trans; [apply Rmult_le_compat_l; [now apply Rlt_le, Rinv_0_lt_compat|]|].
    + apply (norm_scaled _ _ 0 _ (fun _ => 0)); simpl; intros; lra.
    + lra.
  - apply some_true in Empty as (k & K & (i & I & [R ?%Z.ltb_lt%IZR_lt]%andb_true_iff)%some_true).
    destruct (z_range P G X s L k i); [split; lia|easy|lra].
  - step H as Valid. injection H as <-. apply (divided_covers (width P 0) (fun i => sz s 0 i * two (bits P))) in Cells.
    2: { left. intros i I. apply (z_range P G X s L); [|apply Ranged]; split; easy || lia. }
    apply Exists_nth in Cells as (c & default & C & Inside).
    eapply Rle_trans; [apply (Scaled _ (row_by_gradient P G X role s WF L Valid))|].
    rewrite fixed_point_real, Rmult_comm by easy.
    apply Rmult_le_compat_r; [now apply Rlt_le, Rinv_0_lt_compat|]. eapply Rle_trans; [|apply IZR_le, zmax_ge, C].
    unfold parallel, memo. cbn [selected choice]. unfold of_list. rewrite (nth_indep _ _ default C).
    match goal with |- context [advance_to _ _ _ _ ?own] =>
      destruct (advanced P G X role s WF L Valid Ranged (is_axis P) own _ _ (le_n _) Inside) as [eps Advanced] end.
    apply (jacobian_bounds P G signs _ Bits ltac:(lia) (in_ball _ _ _ _ L) _ _ eps); [apply Advanced|]. intros r _.
    destruct (jacobian_holds P G X role s _ eps WF L Valid Advanced (goal_row G r)) as (More & theta & ? & Agree & ?).
    split; [lia|]. exists theta. repeat split; auto. intros k K. apply Agree. lia.
Qed.
