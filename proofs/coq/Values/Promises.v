(** What the proofs about values promise, in the terms of the network itself. *)

From Lip Require Export Statements.Radii Base.Lengths Claims.Reading.

Section Promises.
  Variables (net : network) (kind : norm_kind).

  Definition apart (x y : vector) : R := norm kind (inputs net) (minus y x).
  Definition same_beyond (x y : vector) : Prop := forall i, (inputs net <= i)%nat -> y i = x i.
  Definition of_outputs (row : zrow) : Prop := ascending 0 (output_count net) row = true.

  (** For some combinations of the outputs, the square of a Lipschitz constant on the domain. *)
  Definition true_constants (domain : vector -> Prop) (squared : zrow -> option Q) : Prop :=
    forall row s x y, squared row = Some s -> of_outputs row -> domain x -> domain y -> same_beyond x y ->
      let change := rdot row (function_of net y) - rdot row (function_of net x) in
      change * change <= Q2R s * (apart x y * apart x y).

  (** [stays_below centre radius rows limit proof]. *)
  Record prover := { shared_constants : zrow -> option Q;
                     stays_below : list Q -> Q -> list zrow -> Q -> json -> result unit }.

  Record sound_prover (box : list interval) (V : prover) : Prop := {
    shared_true : true_constants (in_box box) (shared_constants V);
    below_true : forall centre radius rows limit proof row y, stays_below V centre radius rows limit proof = Ok tt ->
      In row rows -> of_outputs row -> in_box box (reals centre) -> in_box box y -> same_beyond (reals centre) y ->
      apart (reals centre) y <= Q2R radius -> rdot row (function_of net y) < Q2R limit }.

  Lemma apply_identity n x i : (i < n)%nat -> apply (identity n) x i = x i.
  Proof.
    intros I. unfold apply, identity. rewrite (nth_mapped _ _ _ O), seq_nth by now rewrite ?seq_length.
    simpl. rewrite Q2R_one. lra.
  Qed.

  Lemma identity_length n : length (identity n) = n.
  Proof. unfold identity. now rewrite map_length, seq_length. Qed.

  Lemma identity_norm k n x : norm k (length (identity n)) (apply (identity n) x) = norm k n x.
  Proof. rewrite identity_length. apply norm_ext, apply_identity. Qed.
End Promises.
