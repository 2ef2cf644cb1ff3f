(** The checker and its theorem. A certificate's format chooses the check, as in formats.py. *)

From Lip Require Curves.Smooth Values.Multipliers Values.Proofs Radii.Checking Slopes.Tables Claims.Thresholds.
From Lip Require Loops.Safety Loops.Linear.
From Lip Require Export Statements.Proved Claims.Lipschitz.

(** [digest] is only compared with the one in the claim. The theorem is about [net], whatever its digest, and
    holds for any [hints] about the smooth units. *)
Definition check (digest : string) (net : network) (hints certificate : json) : result proved :=
  let answers_in arithmetic := do chosen <- read_defaults net arithmetic; Ok (Smooth.answers_for hints chosen) in
  let lipschitz := check_lipschitz digest net answers_in in
  do format <- text (field certificate "format");
  if (format == "lipschitz-1") || (format == "lipschitz-2") then do c <- lipschitz certificate; Ok (Lipschitz c) else
  do at_points <- answers_in Null;
  if format == "threshold" then Thresholds.check_threshold digest net lipschitz at_points certificate
  else if format == "radii" then
    let prover kind box := Proofs.prover_for Multipliers.read_sector net kind box answers_in in
    do c <- Checking.check_radii digest net lipschitz prover at_points certificate; Ok (Radii c)
  else if format == "sensitivities" then
    do (constants, tables) <- Tables.check_tables digest net lipschitz answers_in at_points certificate;
    Ok (Sensitivities constants tables)
  else if format == "safety" then do c <- Safety.check_loop digest net hints certificate; Ok (Safety c)
  else if format == "contraction" then
    (* The embedded certificate is about a network that is built from [net], so its digest is of no concern. *)
    let embedded net v := do named <- text (field (field v "claim") "digest"); check_lipschitz named net answers_in v in
    do c <- Linear.check_contraction digest net embedded at_points certificate; Ok (Contraction c)
  else Rejected "the format is unknown".

Theorem check_sound : forall digest net hints certificate p, check digest net hints certificate = Ok p -> true_of net p.
Proof.
  intros digest net hints certificate p H. cbv beta delta [check] in H.
  set (answers_in := fun arithmetic : json => bind _ _) in H. cbv zeta in H.
  assert (Answers : forall v asked, answers_in v = Ok asked -> true_answers asked)
    by (intros v asked (chosen & _ & [= <-])%bind_ok; apply Smooth.answers_for_true).
  clearbody answers_in. pose proof (lipschitz_sound digest net answers_in Answers) as Sound.
  step H as format _. destruct (_ || _); [step H as c E%Sound; now injection H as <-|].
  step H as at_points True%Answers.
  destruct (format == "threshold"); [revert H; now apply Thresholds.threshold_sound|].
  destruct (format == "radii").
  { step H as c E. injection H as <-. revert E. apply Checking.radii_sound; auto. intros kind box v V.
    apply Proofs.prover_sound; [apply Multipliers.read_sector_sound|easy]. }
  destruct (format == "sensitivities").
  { step H as [constants tables] E. injection H as <-. revert E. now apply Tables.tables_sound. }
  destruct (format == "safety"); [step H as c E%Safety.check_loop_sound; now injection H as <-|].
  destruct (format == "contraction"); [|easy].
  step H as c E. injection H as <-. revert E. apply Linear.check_contraction_sound; [|easy].
  intros other v c' (named & _ & E)%bind_ok. revert E. now apply lipschitz_sound.
Qed.
