(** From the ranges of the gradient in the directions to the goal: `goal_bound` of gradient.py. *)

From Lip Require Export Gradient.Gradients.
From Lip Require Import Rules.Spectral.

Section Objective.
  Local Open Scope Z_scope.
  Variables (P : problem) (G : goal).

  Definition any_fixed : bool := some (dimension P) (fun j => if fixed G j then true else false).

  Definition face_span : span :=
    let side default j := Z.shiftl (match fixed G j with Some v => v | None => default end) (bits P) in
    {| bottom := side (-1); top := side 1 |}.

  (** [largest row] bounds row·(g - noise). The result has twice the bits. *)
  Definition goal_bound (g noise : span) (largest : (nat -> Z) -> Z) : Z :=
    let n := dimension P in
    let scale := Z.max 1 (zmax n (extreme g)) in
    let total f := let L := chord (bits P) n f g noise in Z.shiftl (zsum n (lift L)) (bits P) + largest (tilt L) in
    match norm_in P, any_fixed with
    | L1, false => Z.shiftl scale (bits P)
    | L2, _ => Z.sqrt_up (Z.shiftl (Z.max 0 (total (fun _ e => - (- Z.shiftl (e * e) (bits P) / scale))) * scale)
      (bits P))
    | _, _ => total (largest_product face_span)
    end.
End Objective.

(** The covector x is some v, whose linear forms have the bounds [largest], plus the noise. *)
Definition dominated (n : nat) (noise : span) (largest : (nat -> Z) -> Z) (x : vector) : Prop :=
  exists v, inside n noise (fun j => x j - v j) /\ forall row, applied n row v <= IZR (largest row).

Theorem goal_bounds P G g noise largest x t : (0 <= bits P)%Z -> in_face P G t ->
  inside (dimension P) g x -> dominated (dimension P) noise largest x ->
  sum (dimension P) (fun j => x j * t j) * two (bits P) <= IZR (goal_bound P G g noise largest).
Proof.
  intros Bits [Ball Fixed] I (v & Noise & Largest). pose proof (two_pos _ Bits) as Positive. unfold goal_bound.
  set (n := dimension P) in *. set (scale := Z.max 1 _). set (u := two (bits P)) in *.
  set (total f := (Z.shiftl (zsum n (lift (chord (bits P) n f g noise))) (bits P)
                   + largest (tilt (chord (bits P) n f g noise)))%Z).
  assert (Total : forall f y, (forall j, (j < n)%nat -> y j <= height (bits P) (chord (bits P) n f g noise) v j) ->
    sum n y <= IZR (total f)).
  { intros f y Y. unfold total. autorewrite with real. eapply Rle_trans; [|apply Rplus_le_compat_l, Largest].
    unfold applied. one_sum. apply sum_le. intros j ?%Y. unfold height in *. lra. }
  assert (Cube : sum n (fun j => x j * t j) * u <= IZR (total (largest_product (face_span P G)))).
  { assert (Face : inside n (face_span P G) (fun j => t j * u)).
    { intros j J. pose proof (Rle_trans _ _ _ (norm_entry _ _ t j J) Ball) as ?%abs_le. cbn [face_span bottom top].
      rewrite !shiftl_real by easy. fold u. destruct (fixed G j) eqn:F; [rewrite (Fixed _ _ J F)|]; nra. }
    rewrite <- sum_scale_r. apply Total. intros j J.
    eapply Rle_trans; [|apply (chord_above _ Bits n _ g noise x v j (t j * u) 0); auto; intros e;
                        generalize (product_bounds _ _ _ j e Face J)]; lra. }
  assert (Scale : (0 < scale)%Z) by lia. pose proof (IZR_lt _ _ Scale).
  destruct (norm_in P); [easy| |destruct (any_fixed P G); [easy|]].
  - set (f (_ : nat) e := (- (- Z.shiftl (e * e) (bits P) / scale))%Z). fold (total f).
    assert (Squares : sum n (fun j => x j * x j * (u / IZR scale)) <= IZR (total f)).
    { apply Total. intros j J. set (q := u / IZR scale). assert (Q : q * IZR scale = u) by (unfold q; field; lra).
      eapply Rle_trans; [|apply (chord_above _ Bits n _ g noise x v j (2 * x j * q) (- x j * x j * q)); auto]; [lra|].
      intros e. pose proof (ceiling_ge (Z.shiftl (e * e) (bits P)) _ Scale) as C. fold (f j e) in C.
      rewrite shiftl_real, mult_IZR in C by easy. fold u in C. rewrite <- Q in C.
      assert (IZR e * IZR e * q <= IZR (f j e)) by nra.
      assert (0 <= (IZR e - x j) * (IZR e - x j) * q) by (apply Rmult_le_pos; [apply Rle_0_sqr|nra]). lra. }
    rewrite sum_scale_r in Squares. fold (squares n x) in Squares. rewrite <- norm_squared in Squares.
    pose proof (cauchy_schwarz n x t). pose proof (norm_nonneg L2 n x). set (a := norm L2 n x) in *.
    apply Rle_trans with (a * u); [apply Rmult_le_compat_r; nra|].
    set (square := Z.shiftl _ _). destruct (sqrt_up_spec square) as [? Root]. unfold square in Root at 1.
    rewrite shiftl_real, mult_IZR, max_IZR in Root by easy. fold u in Root.
    assert (a * a * (u / IZR scale) <= Rmax 0 (IZR (total f))) as B by (eapply Rle_trans; [|apply Rmax_r]; easy).
    apply (Rmult_le_compat_r (IZR scale * u)) in B; [|nra].
    replace (a * a * (u / IZR scale) * (IZR scale * u)) with (a * u * (a * u)) in B by (field; lra).
    apply Rsqr_incr_0_var; unfold Rsqr; lra.
  - rewrite shiftl_real by easy. fold u. apply Rmult_le_compat_r; [lra|]. simpl in Ball.
    apply Rle_trans with (sum n (fun j => IZR scale * Rabs (t j))); [|rewrite sum_scale; nra]. apply sum_le. intros j J.
    eapply Rle_trans; [apply Rle_abs|apply abs_mul_le; [|lra]]. eapply Rle_trans; [now apply (extreme_bounds n g)|].
    apply IZR_le. pose proof (zmax_ge n (extreme g) j J). lia.
Qed.
