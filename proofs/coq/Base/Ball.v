(** A ball that cuts the box, after rescaling: the counterpart of RoundedBall and Axes in problem.py. *)

From Lip Require Export Base.Weights.

Record sphere := { sphere_centre : nat -> Q; sphere_radius : Q; sphere_weighting : nat -> row }.

(** The first n entries of x lie in the ball. *)
Definition in_sphere (kind : norm_kind) (n : nat) (B : sphere) (x : vector) : Prop :=
  norm kind n (fun i => dot (sphere_weighting B i) (fun j => x j - Q2R (sphere_centre B j))) <= Q2R (sphere_radius B).
