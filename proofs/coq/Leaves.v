(** The leaves of a proof of a Lipschitz bound, by the names of their rules. *)

From Lip Require Export Base.Problem.
From Lip Require Rules.Linear Rules.Forward.
From Lip Require Algebra.Sos Algebra.Layers.
From Lip Require Gradient.Leaf Gradient.Coupled Unstable.Leaf Cells.Leaf.

Definition leaves : list (string * leaf) := [
  ("linear", Linear.zonotope_leaf true);
  ("interval", Linear.zonotope_leaf false);
  ("forward", Forward.forward_leaf);
  ("gradient", Gradient.Leaf.gradient_leaf);
  ("coupled", Coupled.coupled_leaf);
  ("unstable", Unstable.Leaf.unstable_leaf);
  ("cells", Cells.Leaf.cells_leaf);
  ("sos", Sos.sos_leaf);
  ("layers", Layers.layers_leaf)]%string.

Theorem leaves_sound : Forall (fun named => sound_leaf (snd named)) leaves.
Proof.
  repeat apply Forall_cons; [..|apply Forall_nil].
  - apply Linear.zonotope_leaf_sound.
  - apply Linear.zonotope_leaf_sound.
  - apply Forward.forward_leaf_sound.
  - apply Gradient.Leaf.gradient_leaf_sound.
  - apply Coupled.coupled_leaf_sound.
  - apply Unstable.Leaf.unstable_leaf_sound.
  - apply Cells.Leaf.cells_leaf_sound.
  - apply Sos.sos_leaf_sound.
  - apply Layers.layers_leaf_sound.
Qed.
