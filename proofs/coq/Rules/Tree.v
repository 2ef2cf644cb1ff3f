(** The rules of a proof of a Lipschitz bound, put together: the counterpart of proof.py. *)

From Lip Require Export Rules.Cases Rules.Walk.

Section Tree.
  Variables (leaves : list (string * leaf)) (P : problem) (limit : Q).

  (** The cases that a node leaves to its children. *)
  Definition apply_rule (c : case) (node : json) : result (list case) :=
    let (G, X) := c in
    do rule <- text (field node "rule");
    match lookup rule leaves with
    | Some check =>
        do bound <- check P G X node;
        require Qle_bool bound limit else "the proof's leaves do not reach the upper bound";
        Ok []
    | None => if rule == "empty" then do _ <- empty P X node; Ok [] else children P G X node rule
    end.

  Definition all_outputs : goal := Build_goal (width P (depth P)) (fun r i => b2z (r =? i)%nat) (fun _ => None).

  Definition check_tree (X : region) (proof : json) : result unit := walk apply_rule (all_outputs, X) proof.

  Hypotheses (Leaves : Forall (fun named => sound_leaf (snd named)) leaves) (WF : well_formed P).

  Lemma rule_proves c node cs : apply_rule c node = Ok cs ->
    (forall d, In d cs -> proves P (Q2R limit) d) -> proves P (Q2R limit) c.
  Proof.
    destruct c as [G X]. intros H S. step H as rule _. destruct (lookup rule leaves) as [check|] eqn:E.
    - assert (Sound : sound_leaf check).
      { clear H. induction Leaves as [|[]]; [easy|]. simpl in E. destruct (_ == _); [now injection E as <-|auto]. }
      step H as bound B%Sound; [|easy]. destruct (qle_spec bound limit); [|easy]. apply bounded_proves; [easy|].
      intros s ?%B. lra.
    - destruct (rule == "empty"); [|now apply (children_cover P _ WF G X node rule cs)].
      step H as u Empty. apply bounded_proves; [easy|]. intros s L.
      apply (empty_sound P (sz s)) in Empty as []; auto; apply L.
  Qed.

  Theorem tree_bounds X proof z s t : check_tree X proof = Ok tt -> generic P z s t -> contains P X z ->
    norm (norm_in P) (dimension P) t <= 1 -> norm (norm_out P) (width P (depth P)) (output P s t) <= Q2R limit.
  Proof.
    intros W%(walk_settles _ _ rule_proves)%(proves_settles _ _ WF) Gen C Ball. set (e := output P s t).
    assert (Row : forall r, (r < width P (depth P))%nat -> row_value P all_outputs e r = e r).
    { intros r Hr. unfold row_value. simpl. rewrite (sum_single _ _ r Hr), Nat.eqb_refl; [simpl; lra|].
      intros i _ ->%not_eq_sym%Nat.eqb_neq. simpl. lra. }
    eapply Rle_trans; [apply (norm_monotone _ _ _ (row_value P all_outputs e)); intros r ->%Row; lra|].
    unfold settles, goal_value in W. simpl in W.
    destruct (Nat.eqb_spec (width P (depth P)) 1) as [E|]; [|now apply (W z)].
    rewrite E, norm_single. now apply (single_magnitude P _ WF X (goal_row all_outputs 0) z).
  Qed.
End Tree.
