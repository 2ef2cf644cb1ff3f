(** The leaves of a proof of a Lipschitz bound, by the names of their rules. *)

From Lip Require Export Base.Problem.
From Lip Require Rules.Linear.
From Lip Require Algebra.Sos Algebra.Layers.

Definition leaves : list (string * leaf) := [
  ("linear", Linear.zonotope_leaf true);
  ("interval", Linear.zonotope_leaf false);
  ("sos", Sos.sos_leaf);
  ("layers", Layers.layers_leaf)]%string.

Theorem leaves_sound : Forall (fun named => sound_leaf (snd named)) leaves.
Proof.
  repeat apply Forall_cons; [..|apply Forall_nil].
  - apply Linear.zonotope_leaf_sound.
  - apply Linear.zonotope_leaf_sound.
  - apply Sos.sos_leaf_sound.
  - apply Layers.layers_leaf_sound.
Qed.
