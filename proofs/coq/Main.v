(** The checker and its theorem: the counterpart of theorem.py. *)

From Lip Require Import Leaves.
From Lip Require Curves.Smooth.
From Lip Require Export Claims.Witness Claims.Upper.

(** The format lipschitz-1 may leave out two choices that lipschitz-2 must state. *)
Definition states_choices (certificate : json) : bool :=
  match field (field certificate "claim") "lowering", field (field certificate "arithmetic") "defaults" with
  | Integer _, Integer _ => true
  | _, _ => false
  end.

(** [digest] is only compared with the one in the claim. The theorem is about [net], whatever its digest, and
    holds for any [hints] about the smooth units. *)
Definition check (digest : string) (net : network) (hints certificate : json) : result claim :=
  do format <- text (field certificate "format");
  require (format == "lipschitz-1") || (format == "lipschitz-2") && states_choices certificate
    else "the format must be lipschitz-2, with a lowering and a set of defaults, or lipschitz-1";
  do _ <- record certificate ["format"; "claim"; "witness"; "arithmetic"; "proof"]%string [];
  do c <- read_claim digest net (field certificate "claim");
  do chosen <- read_defaults net (field certificate "arithmetic");
  let asked := Smooth.answers_for hints chosen in
  do _ <- check_witness asked net c (field certificate "witness");
  do _ <- check_upper leaves asked net c (field certificate "arithmetic") (field certificate "proof");
  Ok c.

Theorem check_sound : forall digest net hints certificate c, check digest net hints certificate = Ok c -> holds net c.
Proof.
  intros digest net hints certificate c H. step H as format _. step H as _. step H as _ _. step H as read _.
  step H as chosen _. step H as [] Lower. step H as [] Upper. injection H as <-. split.
  - exact (upper_sound _ _ _ _ _ _ leaves_sound (Smooth.answers_for_true _ _) Upper).
  - exact (witness_sound _ _ _ _ (Smooth.answers_for_true _ _) Lower).
Qed.
