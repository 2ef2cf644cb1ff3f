(** Walk a proof, whose nodes come in preorder: the counterpart of proof.py. *)

From Lip Require Export Rules.Cases Rules.Linear.

Section Walk.
  Variables (sos layers : leaf) (P : problem) (limit : Q).

  Definition empty_leaf (X : region) (node : json) : result Q :=
    do _ <- record node ["rule"; "multipliers"]%string [];
    do (top, _) <- excess P X (field node "multipliers");
    require negb (Qle_bool 0 top) else "the multipliers do not show that the case is empty";
    Ok 0%Q.

  (** None for an inner node. *)
  Definition leaf_bound (G : goal) (X : region) (node : json) (rule : string) : option (result Q) :=
    if (rule == "linear") || (rule == "interval")
    then Some (do _ <- record node ["rule"%string] []; Ok (linear_leaf P G (rule == "linear") X))
    else if rule == "empty" then Some (empty_leaf X node)
    else if rule == "sos" then Some (sos P G X node)
    else if rule == "layers" then Some (layers P G X node)
    else None.

  (** Prove the case from the first nodes, and return the others. *)
  Fixpoint walk (fuel : nat) (c : case) (nodes : list json) : result (list json) :=
    match fuel, nodes with
    | S fuel, node :: rest =>
        do rule <- text (field node "rule");
        match leaf_bound (fst c) (snd c) node rule with
        | Some found =>
            do bound <- found;
            require Qle_bool bound limit else "the proof's leaves do not reach the upper bound";
            Ok rest
        | None =>
            do cs <- children P (fst c) (snd c) node rule;
            do _ <- integer (Z.of_nat (length cs)) (Z.of_nat (length cs)) (field node "cases");
            fold_left (fun left child => do nodes <- left; walk fuel child nodes) cs (Ok rest)
        end
    | _, _ => Rejected "the proof lacks a case"
    end.

  Definition all_outputs : goal := Build_goal (width P (depth P)) (fun r i => b2z (r =? i)%nat) (fun _ => None).

  Definition check_tree (proof : json) : result unit :=
    do nodes <- sequence proof;
    do unused <- walk (length nodes) (all_outputs, root P) nodes;
    require (if unused then true else false) else "the proof goes on after its last leaf";
    Ok tt.

  Variable z : nat -> vector.
  Hypotheses (Sos : sound_leaf sos) (Layers : sound_leaf layers).
  Hypotheses (WF : well_formed P) (Point : point P z) (Generic : generic P z).

  Lemma leaf_settles G X node rule bound : leaf_bound G X node rule = Some (Ok bound) -> settles P z (Q2R bound) (G, X).
  Proof.
    intros H C t Face. pose proof (bounded_at P G X z t (Q2R bound) WF Point Generic C Face) as B.
    unfold leaf_bound in H.
    destruct (_ || _); [|destruct (rule == "empty");
      [|destruct (rule == "sos"); [|destruct (rule == "layers"); [|easy]]]];
      injection H as H; [| |now apply B, (Sos _ _ _ node)|now apply B, (Layers _ _ _ node)].
    - step H as _ _. injection H as <-. now apply B, linear_leaf_sound.
    - step H as _ _. step H as [top pinned] E. apply (excess_sound _ _ _ _ _ z) in E as [? _]; auto.
      destruct (qle_spec 0 top) as [|[]]; [easy|now rewrite Q2R_zero].
  Qed.

  Lemma walk_settles : forall fuel c nodes rest, walk fuel c nodes = Ok rest -> settles P z (Q2R limit) c.
  Proof.
    induction fuel as [|fuel IH]; intros [G X] [|node nodes] rest H; try easy. cbn [walk fst snd] in H.
    step H as rule _.
    destruct (leaf_bound G X node rule) eqn:L.
    - step H as bound ->. destruct (qle_spec bound limit); [|easy]. intros C t Face.
      eapply Rle_trans; [now apply (leaf_settles _ _ _ _ _ L)|easy].
    - step H as cs E. step H as _ _. apply (children_cover P z _ WF Point G X node rule cs E).
      revert rest H. clear E. induction cs as [|c cs IHc] using rev_ind; [easy|]. intros rest H.
      rewrite fold_left_app in H. cbn [fold_left] in H. step H as left Front. intros c' [I|[<-|[]]]%in_app_or; eauto.
  Qed.

  Theorem tree_bounds proof t : check_tree proof = Ok tt -> norm (norm_in P) (dimension P) t <= 1 ->
    norm (norm_out P) (width P (depth P)) (output P z t) <= Q2R limit.
  Proof.
    intros H Ball. step H as nodes _. step H as unused W%walk_settles. pose proof (root_contains P z WF Point) as C.
    assert (Row : forall r, (r < width P (depth P))%nat -> row_value P all_outputs (output P z t) r = output P z t r).
    { intros r Hr. unfold row_value. simpl. rewrite (sum_single _ _ r Hr), Nat.eqb_refl; [simpl; lra|].
      intros i _ ->%not_eq_sym%Nat.eqb_neq. simpl. lra. }
    eapply Rle_trans; [apply (norm_monotone _ _ _ (row_value P all_outputs (output P z t))); intros r ->%Row; lra|].
    unfold settles, goal_value in W. simpl in W. destruct (Nat.eqb_spec (width P (depth P)) 1) as [E|]; [|now apply W].
    rewrite E, norm_single. now apply (single_magnitude P z _ WF (root P) (goal_row all_outputs 0)).
  Qed.
End Walk.
