(** Walk a proof, whose nodes come in preorder: the counterpart of proof.py and batches.py.

    A rule turns a case into the cases that are left, and a leaf leaves none. The top of the tree is expanded first,
    and the subtrees below it are checked in parallel. *)

From Lip Require Export Base.Json.

Inductive tree := Node (node : json) (size : nat) (below : list tree).

Definition tree_size (t : tree) : nat := let (_, size, _) := t in size.

(** From the last node to the first, each takes its cases from a stack of finished trees. *)
Definition push (stack : result (list tree)) (node : json) : result (list tree) :=
  do trees <- stack;
  do n <- match optional_field node "cases" with Some v => integer 1 (2 ^ 32) v | None => Ok 0%Z end;
  let n := Z.to_nat n in
  let below := firstn n trees in
  require (length below =? n)%nat else "the proof lacks a case";
  Ok (Node node (fold_left (fun size t => size + tree_size t)%nat below 1%nat) below :: skipn n trees).

Definition read_tree (proof : json) : result tree :=
  do nodes <- sequence proof;
  do trees <- fold_left push (rev_append nodes []) (Ok []);
  match trees with
  | [] => Rejected "the proof lacks a case"
  | [t] => Ok t
  | _ => Rejected "the proof goes on after its last leaf"
  end.

Section Walk.
  Context {C : Type}.
  Variable rule : C -> json -> result (list C).

  (** Apply the rules of all subtrees of more than [small] nodes, and add the other subtrees to [waiting]. *)
  Fixpoint expand (small : nat) (t : tree) (c : C) (waiting : list (tree * C)) : result (list (tree * C)) :=
    let (node, size, below) := t in
    if (size <=? small)%nat then Ok ((t, c) :: waiting) else
    do cases <- rule c node;
    (fix all (below : list tree) (cases : list C) (waiting : list (tree * C)) :=
       match below, cases with
       | [], [] => Ok waiting
       | t :: below, c :: cases => do waiting <- expand small t c waiting; all below cases waiting
       | _, _ => Rejected "a node has the wrong number of cases"
       end) below cases waiting.

  Definition finish (task : tree * C) : result unit :=
    do waiting <- expand 0 (fst task) (snd task) [];
    require (if waiting then true else false) else "the proof lacks a case";
    Ok tt.

  Definition walk (root : C) (proof : json) : result unit :=
    do t <- read_tree proof;
    do waiting <- expand (Nat.max 1 (Z.to_nat (Z.of_nat (tree_size t) / 256))) t root [];
    let tasks := of_list (t, root) (rev_append waiting []) in
    do _ <- each (parallel (length waiting) (fun k => finish (tasks k))) (seq 0 (length waiting));
    Ok tt.

  Variable settled : C -> Prop.
  Hypothesis Rule : forall c node cases, rule c node = Ok cases -> (forall d, In d cases -> settled d) -> settled c.

  Let all_settled (tasks : list (tree * C)) := Forall (fun task => settled (snd task)) tasks.

  Lemma expand_settles small : forall t c waiting rest,
    expand small t c waiting = Ok rest -> all_settled rest -> settled c /\ all_settled waiting.
  Proof.
    fix IH 1. intros [node size below] c waiting rest H A. cbn [expand] in H. destruct (size <=? small)%nat.
    { injection H as <-. now apply Forall_cons_iff in A. }
    step H as cases E. enough ((forall d, In d cases -> settled d) /\ all_settled waiting) as [] by eauto.
    clear E. revert cases waiting H. induction below as [|t below IHb]; intros [|d cases] waiting H; try discriminate.
    - now injection H as <-.
    - step H as next E. apply IHb in H as [S N]. destruct (IH t _ _ _ E N). split; [|easy]. intros ? [<-|]; auto.
  Qed.

  Theorem walk_settles root proof : walk root proof = Ok tt -> settled root.
  Proof.
    intros H. step H as t _. step H as waiting E. step H as done D%each_ok. apply (expand_settles _ _ _ _ _ E).
    apply Forall_forall. intros task (k & Hk & N)%in_rev%(In_nth _ _ (t, root)). rewrite rev_length in Hk.
    assert (F : exists u, finish task = Ok u).
    { assert (I : In k (seq 0 (length waiting))) by (apply in_seq; lia). clear H. induction D as [|? u ? ? F]; [easy|].
      destruct I as [->|]; [|auto]. exists u. unfold parallel, of_list in F. now rewrite <- rev_alt, N in F. }
    destruct F as [u F]. step F as rest R. destruct rest; [|easy]. apply (expand_settles _ _ _ _ _ R). constructor.
  Qed.
End Walk.
