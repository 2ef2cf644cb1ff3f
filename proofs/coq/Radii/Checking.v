(** From a certificate of radii to the claim that it proves: the counterpart of checking.py.

    checker/command/verified/radii.py writes the certificate in this form: each point in full, beside its evidence. *)

From Lip Require Export Radii.Samples Radii.Accuracy Base.Spaced.

Definition maybe {A} (read : json -> result A) (v : json) : result (option A) :=
  nullable v None (fun v => do a <- read v; Ok (Some a)).

Definition read_sample (n classes : nat) (v : json) : result sample :=
  do _ <- record v ["point"; "label"; "class"; "radius"; "upper"]%string [];
  do x <- numbers n (field v "point");
  do label <- maybe (below classes) (field v "label");
  do class <- maybe (below classes) (field v "class");
  do radius <- number (field v "radius");
  do far <- maybe number (field v "upper");
  Ok (Build_sample x label class radius far).

Definition read_radii (digest : string) (net : network) (v : json) : result radii :=
  let (n, m) := (inputs net, output_count net) in
  do _ <- record v ["digest"; "norm"; "box"; "valid"; "smallest"; "threshold"; "samples"; "accuracies"]%string [];
  do named <- text (field v "digest");
  require named == digest else "the claim is about another model";
  do kind <- read_norm (field v "norm");
  do box <- nullable (field v "box") [] (read_box n);
  do valid <- nullable (field v "valid") [] (read_box n);
  do smallest <- boolean (field v "smallest");
  do threshold <- maybe number (field v "threshold");
  require eqb (m =? 1)%nat (if threshold then true else false) else "a threshold goes with a single output";
  do samples <- list_of (read_sample n (Nat.max 2 m)) (field v "samples");
  do steps <- list_of (fun a => number (field a "radius")) (field v "accuracies");
  Ok (Build_radii kind box valid smallest threshold samples (map (accuracy_at samples) steps)).

Section Checking.
  Variables (digest : string) (net : network).
  Variable lipschitz : json -> result claim.
  Variable prover_for : norm_kind -> list interval -> json -> result prover.
  Variable asked : answers.

  Definition no_prover : prover := Build_prover (fun _ => None) (fun _ _ _ _ _ =>
    Rejected "value proofs share nothing").

  Definition check_radii (certificate : json) : result radii :=
    do _ <- record certificate ["format"; "claim"; "ball"; "proofs"; "shared"; "evidence"]%string [];
    do c <- read_radii digest net (field certificate "claim");
    require biases_known net && (0 <? output_count net)%nat && (length (domain_box c) <=? inputs net)%nat
      else "the biases are unknown, and so are the classes";
    do ball <- nullable (field certificate "ball") None (read_ball (inputs net));
    do margins <- list_of lipschitz (field certificate "proofs");
    require forallb (covers_scope net (radius_norm c) (domain_box c) ball) margins
      else "a proof answers another question than the claim needs";
    do V <- nullable (field certificate "shared") no_prover (prover_for (radius_norm c) (domain_box c));
    do evidence <- sequence_of (length (samples c)) (field certificate "evidence");
    let enclose := evaluator asked net (stored_biases net) (length (layers net)) in
    let constants := shared_constants V :: map (constants_of net) margins in
    let total := length (samples c) in
    let (sample, evidence) := (of_list (Build_sample [] None None 0 None) (samples c), of_list Null evidence) in
    do _ <- each (parallel total (fun p => check_sample net c ball enclose constants V (sample p) (evidence p)))
      (seq 0 total);
    Ok c.

  Hypothesis Lipschitz : forall v c, lipschitz v = Ok c -> holds net c.
  Hypothesis Prover : forall kind box v V, prover_for kind box v = Ok V -> sound_prover net kind box V.
  Hypothesis Asked : true_answers asked.

  Theorem radii_sound certificate c : check_radii certificate = Ok c -> radii_hold net c.
  Proof.
    intros H. step H as _ _. step H as read Read.
    step H as [[Known Outputs%Nat.ltb_lt]%andb_true_iff Box%Nat.leb_le]%andb_true_iff. step H as ball _.
    step H as margins Margins. step H as Covers. step H as V Shared. step H as evidence _. step H as done All.
    injection H as ->. assert (Sound : sound_prover net (radius_norm c) (domain_box c) V).
    { destruct (field certificate "shared"); try apply (Prover _ _ _ _ Shared). now injection Shared as <-. }
    assert (Samples : Forall (sample_holds net c) (samples c)).
    { apply Forall_forall. intros s (p & P & <-)%(In_nth _ _ (Build_sample [] None None 0 None)).
      apply each_all with (a := p) in All as [[] H]; [|apply in_seq; lia]. revert H. apply sample_sound; auto.
      - intros x l. now apply evaluator_near.
      - constructor; [intros r s x y E Row [X _] [Y _]; now apply Sound|]. step Margins as proofs _.
        apply each_ok in Margins. clear Read. induction Margins as [|v m ? ? [M _]%Lipschitz _ IH]; [constructor|].
        apply andb_true_iff in Covers as []. constructor; auto using constants_true. }
    split; [easy|split; [easy|]]. repeat (step Read as ? _ || step Read as _). injection Read as <-.
    apply Forall_map, Forall_forall. intros r _. exact (accuracy_sound _ _ r Samples).
  Qed.
End Checking.
