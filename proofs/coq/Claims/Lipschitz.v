(** A certificate of bounds on a Lipschitz constant: the counterpart of theorem.py. *)

From Lip Require Import Leaves.
From Lip Require Export Claims.Witness Claims.Upper.

(** The format lipschitz-1 may leave out two choices that lipschitz-2 must state. *)
Definition states_choices (certificate : json) : bool :=
  match field (field certificate "claim") "lowering", field (field certificate "arithmetic") "defaults" with
  | Integer _, Integer _ => true
  | _, _ => false
  end.

(** [answers_in] gives the smooth units' answers for the defaults that an arithmetic names. *)
Definition check_lipschitz (digest : string) (net : network) (answers_in : json -> result answers) (certificate :
  json) :
    result claim :=
  do format <- text (field certificate "format");
  require (format == "lipschitz-1") || (format == "lipschitz-2") && states_choices certificate
    else "the format must be lipschitz-2, with a lowering and a set of defaults, or lipschitz-1";
  do _ <- record certificate ["format"; "claim"; "witness"; "arithmetic"; "proof"]%string [];
  do c <- read_claim digest net (field certificate "claim");
  do asked <- answers_in (field certificate "arithmetic");
  do _ <- check_witness asked net c (field certificate "witness");
  do _ <- check_upper leaves asked net c (field certificate "arithmetic") (field certificate "proof");
  Ok c.

Theorem lipschitz_sound digest net answers_in : (forall v asked, answers_in v = Ok asked -> true_answers asked) ->
  forall certificate c, check_lipschitz digest net answers_in certificate = Ok c -> holds net c.
Proof.
  intros Answers certificate c H. step H as format _. step H as _. step H as _ _. step H as read _.
  step H as asked True%Answers. step H as [] Lower. step H as [] Upper. injection H as <-. split.
  - exact (upper_sound _ _ _ _ _ _ leaves_sound True Upper).
  - exact (witness_sound _ _ _ _ True Lower).
Qed.
