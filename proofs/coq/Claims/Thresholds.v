(** What a Lipschitz certificate says about a bound that a user requires: the counterpart of thresholds.py.

    The required claim is proved if the certificate's implies it. It is refuted if its own lower bound exceeds its
    upper one, and the certificate's witness attains that in the required question. *)

From Lip Require Export Statements.Proved Claims.Implication.

Section Thresholds.
  Variables (digest : string) (net : network) (lipschitz : json -> result claim) (asked : answers).

  Definition check_threshold (v : json) : result proved :=
    do _ <- record v ["format"; "certificate"; "required"]%string [];
    do required <- read_claim digest net (field v "required");
    do c <- lipschitz (field v "certificate");
    if Qle_bool (lower required) (upper required)
    then require implies net c required else "the certificate does not prove the required bound"; Ok (AtMost c required)
    else require Qle_bool 0 (upper required) else "the required bound is negative";
         do _ <- check_witness asked net required (field (field v "certificate") "witness");
         Ok (Exceeds c required).

  Theorem threshold_sound v p : (forall v c, lipschitz v = Ok c -> holds net c) -> true_answers asked ->
    check_threshold v = Ok p -> true_of net p.
  Proof.
    intros Sound Asked H. step H as _ _. step H as required _. step H as c Holds%Sound.
    destruct (qle_spec (lower required) (upper required)).
    - step H as Implies. injection H as <-. split; [easy|]. apply (implied _ _ _ Implies), Holds.
    - step H as Sign%Qle_bool_iff%Qle_Rle. step H as [] Witness%(witness_sound _ _ _ _ Asked). injection H as <-.
      split; [easy|]. rewrite Q2R_zero in Sign. apply refuted; [lra|easy].
  Qed.
End Thresholds.
