(** One backward pass, as in CROWN, to which each unit may add a term: the loop of value.py.

    For any μ, y·a = μ·z + Σ (y a - μ z). Each bracket, with the unit's term, has a bound of its own, and μ·z is an
    affine form in the layer before. *)

From Lip Require Export Rules.Points Rules.Intervals.

Section Backward.
  Variable P : problem.
  Variable sizes : nat -> Z.  (* per layer, at least Σ |a| *)
  Variable choose : nat -> nat -> Z -> Z.  (* a unit's μ, given its y *)
  Variable peak : nat -> nat -> Z -> Z -> Z.  (* its bracket's bound, given y and μ *)
  Variable finish : (nat -> Z) -> Z.  (* the bound at the inputs *)

  (** For the coefficients y on the outputs of layer k, with twice the usual number of bits. *)
  Fixpoint backward (k : nat) (y : nat -> Z) : Z :=
    match k with
    | O => finish y
    | S l =>
        let (m, n) := (maps P k, width P k) in
        let '(chosen, top, noise) := (choose k, peak k, up (sizes l) (bits P) + 1)%Z in
        let line := memo n (fun j => chosen j (y j)) in
        let exact := vecmat (width P l) n line (mweight m) in
        (zsum n (fun j => let u := line j in top j (y j) u + u * mbias m j + if inexact m j then Z.abs u * noise else 0)
         + sizes l + backward l (memo (width P l) (fun j => down (exact j) (bits P))))%Z
    end.

  Variables z term : nat -> vector.
  Local Notation u := (two (bits P)).
  Let a (k : nat) : vector := fun j => activate P k j (z k j).

  Hypotheses (WF : well_formed P) (Point : point P z) (Known : has_biases P = true).
  Hypothesis Sizes : forall k, (k < depth P)%nat -> sum (width P k) (fun j => Rabs (a k j)) * u <= IZR (sizes k).
  Hypothesis Peak : forall k j y m, is_unit P (S k) j ->
    IZR y * (a (S k) j * u) - IZR m * (z (S k) j * u) + term (S k) j <= IZR (peak (S k) j y m).
  Hypothesis Finish : forall y,
    sum (width P 0) (fun j => IZR (y j) * z O j) * u + sum (width P 0) (term O) <= IZR (finish y).

  Theorem backward_bounds k : (k <= depth P)%nat -> forall y,
    sum (width P k) (fun j => IZR (y j) * a k j) * u + sum (S k) (fun l => sum (width P l) (term l))
    <= IZR (backward k y).
  Proof.
    pose proof (bits_nonneg P WF) as Bits. pose proof (two_pos _ Bits) as U. induction k as [|k IH]; intros K y.
    { cbn [backward sum]. rewrite Rplus_0_l, (sum_ext _ _ (fun j => IZR (y j) * z O j)); [apply Finish|].
      intros. unfold a, activate. now rewrite inputs_plain, inputs_straight. }
    cbn [backward]. unfold memo. rewrite (maps_rounded P WF). set (m := rounded P (bits P) (S k)).
    set (line := fun j => choose (S k) j (y j)). set (exact := vecmat _ _ line _). set (rest := zsum _ _).
    specialize (IH ltac:(lia) (fun j => down (exact j) (bits P))). specialize (Sizes k K).
    assert (Through : sum (width P (S k)) (fun j => IZR (y j) * a (S k) j) * u + sum (width P (S k)) (term (S k))
                      <= sum (width P k) (fun j => IZR (exact j) * a k j) + IZR rest).
    { unfold exact, rest. rewrite vecmat_real, zsum_real by (intros; now apply (rounded_ascends P _ (S k))).
      one_sum. apply sum_le. intros i I. assert (Unit : is_unit P (S k) i) by easy. fold (line i).
      assert (N : sum (width P k) (fun j => Rabs (a k j)) + 1 <= IZR (up (sizes k) (bits P) + 1))
        by (pose proof (up_ge (sizes k) _ Bits); rewrite plus_IZR; nra).
      apply (row_noise _ _ _ _ _ _ _ _ (rounded_rounds P WF _ _ _ Bits Unit) (rows_ascend P WF _ _ Unit)) in N.
      rewrite <- (point_affine P z Point _ _ Unit Known : _ = wdot _ (a k) + _) in N. fold m in N.
      apply (mul_le_abs (IZR (line i))) in N. pose proof (Peak k i (y i) (line i) Unit).
      destruct (inexact m i); cbn [b2z] in N; autorewrite with real in *; lra. }
    assert (Round : sum (width P k) (fun j => IZR (exact j) * a k j)
      <= sum (width P k) (fun j => IZR (down (exact j) (bits P)) * a k j) * u
         + sum (width P k) (fun j => Rabs (a k j)) * u).
    { one_sum. apply sum_le. intros j _. pose proof (down_spec (exact j) _ Bits) as E.
      destruct (loses _ _); simpl in E; cases; nra. }
    rewrite !plus_IZR. cbn [sum] in *. lra.
  Qed.
End Backward.
