(** The smooth functions that a unit may apply, and where they are defined. *)

From Coq Require Export QArith Qreals Reals.
Open Scope R_scope.

Inductive curve :=
| Tanh | Sigmoid | Softplus | Elu (a : Q) | OverSqrt (v : Q) | Gelu (c : option Q) | Silu (a b : Q) | GeluTanh | Mish
| Softsign | Hardswish | Erf | Sin | Cos | Exp | Log | Square | Power (p : Q).

Definition sigmoid (z : R) : R := / (1 + exp (- z)).
Definition softplus (z : R) : R := ln (1 + exp z).

Lemma bell_integrable z : Riemann_integrable (fun t => exp (- (t * t))) 0 z.
Proof.
  destruct (Rlt_le_dec 0 z) as [H%Rlt_le|H]; [|apply RiemannInt_P1]; apply (continuity_implies_RiemannInt H);
    intros; reg.
Qed.

(** 2 / sqrt PI times the integral of exp (- t^2) from 0 to z. *)
Definition erf (z : R) : R := 2 / sqrt PI * RiemannInt (bell_integrable z).

Definition curve_value (c : curve) (z : R) : R :=
  match c with
  | Tanh => tanh z
  | Sigmoid => sigmoid z
  | Softplus => softplus z
  | Elu a => if Rle_dec 0 z then z else Q2R a * (exp z - 1)
  | OverSqrt v => z / sqrt (Q2R v)
  | Gelu c => z * (1 + erf (match c with Some c => Q2R c | None => / sqrt 2 end * z)) / 2
  | Silu a b => z * sigmoid (Q2R a * z + Q2R b * z ^ 3)
  | GeluTanh => z * (1 + tanh (sqrt (2 / PI) * (z + 44715 / 1000000 * z ^ 3))) / 2
  | Mish => z * tanh (softplus z)
  | Softsign => z / (1 + Rabs z)
  | Hardswish => z * Rmin (Rmax (z + 3) 0) 6 / 6
  | Erf => erf z
  | Sin => sin z
  | Cos => cos z
  | Exp => exp z
  | Log => ln z
  | Square => z * z
  | Power (n # 1) => powerRZ z n
  | Power p => Rpower z (Q2R p)
  end.

(** Elsewhere, [curve_value] is some number with no meaning. *)
Definition defined_at (c : curve) (z : R) : Prop :=
  match c with
  | OverSqrt v => 0 < Q2R v
  | Power (n # 1) => (0 <= n)%Z \/ z <> 0
  | Log | Power _ => 0 < z
  | _ => True
  end.
