(** Powers of two, and what the shifts of integers lose. *)

From Coq Require Import ZArith Reals Lra Lia.
Open Scope R_scope.

Definition power (e : Z) : R := powerRZ 2 e.

Lemma power_pos e : 0 < power e.
Proof. apply powerRZ_lt. lra. Qed.

Lemma power_add e f : power (e + f) = power e * power f.
Proof. apply powerRZ_add. lra. Qed.

Lemma power_opp e : power (- e) * power e = 1.
Proof. now rewrite <- power_add, Z.add_opp_diag_l. Qed.

Lemma power_IZR e : (0 <= e)%Z -> IZR (2 ^ e) = power e.
Proof. destruct e; [easy| |lia]. intros _. apply Zpower_pos_powerRZ. Qed.

Lemma shiftl_exact n e : (0 <= e)%Z -> IZR (Z.shiftl n e) = IZR n * power e.
Proof. intros. now rewrite Z.shiftl_mul_pow2, mult_IZR, power_IZR. Qed.

Lemma shiftl_bounds n e : IZR (Z.shiftl n e) <= IZR n * power e < IZR (Z.shiftl n e) + 1.
Proof.
  destruct (Z_le_gt_dec 0 e); [rewrite shiftl_exact by easy; lra|].
  rewrite Z.shiftl_div_pow2 by lia. assert (P : (0 < 2 ^ (- e))%Z) by (apply Z.pow_pos_nonneg; lia).
  pose proof (Z.mul_div_le n _ P) as A%IZR_le. pose proof (Z.mul_succ_div_gt n _ P) as B%IZR_lt.
  rewrite mult_IZR, power_IZR in A by lia. rewrite mult_IZR, succ_IZR, power_IZR in B by lia.
  pose proof (power_pos e) as T.
  apply (Rmult_le_compat_l (power e)) in A; [|lra]. apply (Rmult_lt_compat_l (power e)) in B; [|lra].
  rewrite <- Rmult_assoc, (Rmult_comm _ (power (- e))), power_opp in A, B. lra.
Qed.
