(** The true gradients of a linear function of the outputs, at the slopes of a state. *)

From Lip Require Export Gradient.Covectors.

Definition coefficients (r : wrow) : vector := fun j => wdot r (fun l => IZR (b2z (l =? j)%nat)).
Definition weights (P : problem) (k : nat) : nat -> vector := fun i => coefficients (weight P k i).

Lemma wdot_dense n r v : forall first, ascending first n r = true -> wdot r v = sum n (fun j => coefficients r j * v j).
Proof.
  unfold coefficients. induction r as [|[j c]]; intros first A; simpl; [rewrite sum_zero; intros; lra|].
  apply ascending_cons in A as [[_ J] A]. rewrite (IHr _ A).
  replace (real_value c * v j) with (sum n (fun i => real_value c * IZR (b2z (j =? i)%nat) * v i)).
  - rewrite <- sum_plus. apply sum_ext. intros. lra.
  - rewrite (sum_single n _ j J); [rewrite Nat.eqb_refl; simpl; lra|].
    intros i _ ->%not_eq_sym%Nat.eqb_neq. simpl. lra.
Qed.

Lemma maps_approximate P k : well_formed P -> (k <= depth P)%nat ->
  approximates (bits P) (fan_in P k) (width P k) (maps P k) (weights P k).
Proof.
  intros WF K i I. assert (Bits : (0 <= bits P)%Z) by (destruct WF; lia). rewrite (maps_rounded P WF).
  destruct (rounded_rounds P WF _ k i Bits (conj K I)) as [Close _ Abs]. split; [now apply rounded_ascends|].
  split; [easy|]. intros j _. unfold weights, coefficients, entry. clear Abs.
  induction Close as [|[l c] [l' c'] r r' [E Near] _ IH]; simpl in *; [cases; lra|]. subst l'. unfold close in Near.
  rewrite !plus_IZR, !mult_IZR. rewrite abs_le in *. destruct (l =? j)%nat; simpl; lra.
Qed.

Section Gradients.
  Variables (P : problem) (slopes : nat -> vector) (last : vector).

  Definition before (k : nat) (g : vector) : vector := pulled (width P k) (weights P k) (fun i => slopes k i * g i).

  Fixpoint from_last (steps : nat) : vector :=
    match steps with O => last | S steps => before (depth P - steps) (from_last steps) end.

  (** In the outgoing tangents of layer k, and in the direction. *)
  Definition covector (k : nat) : vector := from_last (depth P - k).
  Definition first_covector : vector := before 0 (covector 0).

  Lemma covector_last : covector (depth P) = last.
  Proof. unfold covector. now rewrite Nat.sub_diag. Qed.

  Lemma covector_before k : (k < depth P)%nat -> covector k = before (S k) (covector (S k)).
  Proof. intros. unfold covector. replace (depth P - k)%nat with (S (depth P - S k)) by lia. simpl. f_equal. lia. Qed.

  (** Whatever is added to an outgoing tangent reaches the outputs times its gradient. *)
  Lemma gradients_telescope (t : vector) (e added : nat -> vector) : well_formed P ->
    (forall k i, is_unit P k i ->
       e k i = slopes k i * wdot (weight P k i) (match k with O => t | S k => e k end) + added k i) ->
    sum (width P (depth P)) (fun i => last i * e (depth P) i)
    = sum (dimension P) (fun j => first_covector j * t j)
      + sum (S (depth P)) (fun k => sum (width P k) (fun i => covector k i * added k i)).
  Proof.
    intros WF E. transitivity (sum (width P (depth P)) (fun i => covector (depth P) i * e (depth P) i));
      [now rewrite covector_last|].
    assert (Step : forall k g, (k <= depth P)%nat -> sum (width P k) (fun i => g i * e k i)
      = sum (fan_in P k) (fun j => before k g j * match k with O => t | S k => e k end j)
        + sum (width P k) (fun i => g i * added k i)).
    { intros k g K. unfold before, pulled. erewrite (sum_ext (fan_in P k)) by (intros; symmetry; apply sum_scale_r).
      rewrite sum_swap, <- sum_plus. apply sum_ext. intros i I.
      rewrite E, (wdot_dense _ _ _ _ (rows_ascend P WF k i (conj K I))), Rmult_plus_distr_l by easy. f_equal.
      one_sum. apply sum_ext. intros. unfold weights. lra. }
    generalize (le_n (depth P)). generalize (depth P) at 1 3 4 5 6. intros k.
    induction k; intros K; rewrite Step by easy.
    - simpl. unfold first_covector. lra.
    - rewrite <- covector_before by easy. cbn [fan_in]. rewrite IHk by lia. simpl. lra.
  Qed.
End Gradients.

(** The goal's one row, times c. *)
Definition goal_covector (G : goal) (c : R) : vector := fun i => IZR (goal_row G 0 i) * c.

Lemma goal_by_gradient P G X s c : well_formed P -> lies_in P G X s -> count G = 1%nat ->
  goal_value P G (se s (depth P)) * c
  = sum (dimension P) (fun j => first_covector P (slope s) (goal_covector G c) j * st s j).
Proof.
  intros WF L One. pose proof (gradients_telescope P (slope s) (goal_covector G c) (st s) (se s)
    (fun _ _ => 0) WF) as T.
  rewrite (sum_zero (S _)), Rplus_0_r in T by (intros; apply sum_zero; intros; lra). rewrite <- T.
  - unfold goal_value, row_value, goal_covector. rewrite One. simpl. one_sum. apply sum_ext. intros. lra.
  - intros k i U. rewrite (e_sloped _ _ _ _ L), (w_linear _ _ _ _ L) by easy. unfold entering. lra.
Qed.
