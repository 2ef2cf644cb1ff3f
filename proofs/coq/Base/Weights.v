(** Rows of real weights, and what it means to round them. *)

From Lip Require Export Base.Matrices.

Definition exact_row (r : row) : wrow := map (fun p => (fst p, Exact (snd p))) r.
Definition is_exact (c : real) : bool := match c with Exact _ => true | _ => false end.
Definition rational (c : real) : Q := match c with Exact q => q | _ => 0%Q end.
Definition all_exact (r : wrow) : bool := forallb (fun p => is_exact (snd p)) r.
Definition rational_row (r : wrow) : row := map (fun p => (fst p, rational (snd p))) r.

Lemma exact_row_real r v : wdot (exact_row r) v = dot r v.
Proof. induction r as [|[] r IH]; simpl; [easy|]. now rewrite <- IH. Qed.

Lemma rational_real c : is_exact c = true -> Q2R (rational c) = real_value c.
Proof. now destruct c. Qed.

Lemma rational_row_real r v : all_exact r = true -> dot (rational_row r) v = wdot r v.
Proof. induction r as [|[] r IH]; simpl; [easy|]. now intros [<-%rational_real <-%IH]%andb_true_iff. Qed.

Lemma wdot_ext r u v : (forall p, In p r -> u (fst p) = v (fst p)) -> wdot r u = wdot r v.
Proof.
  induction r as [|[j c]]; simpl; intros H; [easy|]. rewrite IHr, (H (j, c) (or_introl eq_refl) : u j = v j); auto.
Qed.

Lemma wdot_linear r a b u v : wdot r (fun j => a * u j + b * v j) = a * wdot r u + b * wdot r v.
Proof. induction r as [|[]]; simpl; [|rewrite IHr]; lra. Qed.

Lemma wdot_scale r a u : wdot r (fun j => a * u j) = a * wdot r u.
Proof. induction r as [|[]]; simpl; [|rewrite IHr]; lra. Qed.

(** An affine map in integers. In an [inexact] row, each number may be off by one last place, either way. *)
Record affine := { mweight : packed; mabs : packed; mbias : nat -> Z; inexact : nat -> bool }.

Definition close (b : Z) (loose : bool) (c : real) (n : Z) : Prop :=
  Rabs (real_value c * two b - IZR n) <= IZR (b2z loose).

Definition close_row (b : Z) (loose : bool) : wrow -> zrow -> Prop :=
  Forall2 (fun p q => fst p = fst q /\ close b loose (snd p) (snd q)).

(** Row i of m is the weights r and the bias c, to b binary places. *)
Record rounds (b : Z) (m : affine) (i : nat) (r : wrow) (c : real) : Prop := {
  weights_close : close_row b (inexact m i) r (mweight m i);
  bias_close : close b (inexact m i) c (mbias m i);
  abs_absolute : mabs m i = absolute (mweight m i) }.

Lemma close_ascending b loose r r' n : close_row b loose r r' -> forall l, ascending l n r' = ascending l n r.
Proof. induction 1 as [|[] [] ? ? [E _] _ IH]; intros; simpl in *; [easy|]. now rewrite IH, E. Qed.

Lemma close_row_error b loose n r r' v : close_row b loose r r' -> ascending 0 n r = true ->
  Rabs (two b * wdot r v - rdot r' v) <= IZR (b2z loose) * sum n (fun j => Rabs (v j)).
Proof.
  intros C. set (total := fun m => sum m (fun j => Rabs (v j))).
  assert (M : forall l m, (l <= m)%nat -> total l <= total m) by (intros; apply sum_prefix; auto using Rabs_pos).
  enough (G : forall l, (l <= n)%nat -> ascending l n r = true ->
            Rabs (two b * wdot r v - rdot r' v) <= IZR (b2z loose) * (total n - total l)).
  { intros A%G; [|lia]. unfold total in A. simpl in A. lra. }
  induction C as [|[j c] [j' c'] r r' [E Near] _ IH]; intros l Hl A.
  { specialize (M _ _ Hl). destruct loose; simpl; cases; lra. }
  simpl in E, Near. subst j'. apply ascending_cons in A as [[Hlj Hj] A]. specialize (IH _ Hj A). pose proof (M _ _ Hlj).
  apply (fun H => abs_mul_le _ (v j) _ _ H (Rle_refl _)) in Near.
  change (total (S j)) with (total j + Rabs (v j)) in *. cbn [wdot rdot]. rewrite abs_le in *.
  destruct loose; simpl in *; lra.
Qed.
