(** From a certificate of sensitivities to its tables of signed slopes and its Lipschitz claims.

    checker/command/verified/slopes.py writes the certificate in this form. Several tables can share its proofs, each
    on a domain that lies in theirs. *)

From Lip Require Export Slopes.Heads Statements.Slopes.

Section Tables.
  Variables (digest : string) (net : network).
  Variable lipschitz : json -> result claim.
  Variables (answers_in : json -> result answers) (asked : answers).

  Definition tree_source (tree : json) : result (claim * steps_bounded) :=
    do _ <- record tree ["claim"; "arithmetic"; "above"; "below"; "nodes"]%string ["head"]%string;
    do own <- answers_in (field tree "arithmetic");
    match optional_field tree "head" with
    | None => do c <- read_claim digest net (field tree "claim"); do B <- check_slopes own net c tree;
      Ok (c, by_output c B)
    | Some head =>
        do _ <- record head ["layer"; "outputs"]%string [];
        do d <- below (length (layers net)) (field head "layer");
        do served <- list_of (below (neurons (layer_at net (length (layers net) - 1)))) (field head "outputs");
        do c <- read_claim digest (body net d) (field tree "claim");
        do B <- check_slopes own (body net d) c tree;
        Ok (c, through_head own net d c served B)
    end.

  Definition check_table (sources : list (claim * steps_bounded)) (enclose : list Q -> result (list blur)) (v : json) :=
    do _ <- record v ["domain"; "stars"; "entries"]%string [];
    do d <- read_claim digest net (field v "domain");
    require (if union d then true else false) else "a table's domain is no union";
    let usable := map snd (filter (fun source => domain_inside net (fst source) d) sources) in
    do points <- list_of (numbers (inputs net)) (field v "stars");
    let point := of_list [] points in
    let stars := parallel (length points) (fun p => do l <- enclose (point p); Ok (point p, l)) in
    do entries <- sequence (field v "entries");
    let (n, listed) := (length entries, of_list Null entries) in
    do checked <- each (parallel n (fun k => check_entry net d usable enclose stars (listed k))) (seq 0 n);
    Ok (Build_table d checked).

  Definition check_tables (certificate : json) : result (list claim * list table) :=
    do _ <- record certificate ["format"; "proofs"; "trees"; "tables"]%string [];
    do claims <- list_of lipschitz (field certificate "proofs");
    do trees <- list_of tree_source (field certificate "trees");
    let sources := trees ++ map (fun c => (c, by_output c (lipschitz_steps c))) claims in
    let enclose := evaluator asked net (stored_biases net) (length (layers net)) in
    do tables <- list_of (check_table sources enclose) (field certificate "tables");
    Ok (claims, tables).

  Hypothesis Lipschitz : forall v c, lipschitz v = Ok c -> holds net c.
  Hypotheses (Answers : forall v own, answers_in v = Ok own -> true_answers own) (Asked : true_answers asked).

  Let true_source (source : claim * steps_bounded) := true_steps net (fst source) (output_changes net) (snd source).

  Theorem tables_sound certificate claims tables : check_tables certificate = Ok (claims, tables) ->
    Forall (holds net) claims /\ Forall (table_holds net) tables.
  Proof.
    intros H. step H as _ _. step H as found Claims%(list_of_all _ _ _ _ Lipschitz). step H as trees Trees.
    step H as checked Tables. injection H as -> ->. split; [easy|]. set (sources := _ ++ _) in Tables.
    assert (Sources : Forall true_source sources).
    { apply Forall_app. split.
      - revert Trees. apply list_of_all. intros v source H. step H as _ _. step H as own True%Answers.
        destruct (optional_field v "head"); [step H as _ _; step H as d D%below_ok; step H as served _|];
          step H as c _; step H as B Sound%(slopes_sound _ _ _ _ _ True); injection H as <-;
          [now apply through_head_true|now apply by_output_true].
      - apply Forall_map. revert Claims. apply Forall_impl. intros c [? _].
        now apply by_output_true, lipschitz_steps_true. }
    revert Tables. apply list_of_all. intros v t H. step H as _ _. step H as d _. step H as Convex. step H as points _.
    step H as entries _. step H as all Entries. injection H as <-. revert Entries. apply each_forall. intros k e.
    unfold parallel. cbn [table_domain].
    apply entry_sound; [|revert Convex; now destruct (union d)|intros x l; now apply evaluator_near|].
    - apply Forall_map, Forall_forall. intros [c B] [True%(proj1 (Forall_forall _ _) Sources) Inside]%filter_In.
      intros r i upward q b x y E (? & X & Y & ?). apply (True _ _ _ _ _ _ _ E). split; eauto using domain_inside_true.
    - intros p x l H. step H as ? ?. congruence.
  Qed.
End Tables.
