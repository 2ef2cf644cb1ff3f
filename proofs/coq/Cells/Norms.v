(** From a Jacobian whose rows are affine forms to the goal: `bounds` of second_order/leaf.py. *)

From Lip Require Export Cells.Forms.
From Lip Require Rules.Linear.
From Lip Require Import Rules.Convexity Gradient.Objective.

Section Norms.
  Local Open Scope Z_scope.
  Variables (P : problem) (G : goal) (signs : nat).
  Local Notation n := (dimension P).
  Local Notation b := (bits P).

  Definition as_enclosure (J : form) : Enclosures.enclosure :=
    Enclosures.Build_enclosure (origin J) (blur J) (map (term J) (seq 0 (symbols J))).

  (** The largest value of c + Σ ε_k t_k, with ± each of the [tried] entries of J added. *)
  Fixpoint over_signs (J : form) (tried : list nat) (c : Z) (t : nat -> Z) : Z :=
    match tried with
    | [] => c + zsum (symbols J) (fun k => Z.abs (t k))
    | i :: rest =>
        let signed sign := over_signs J rest (c + sign * origin J i) (memo (symbols J)
          (fun k => t k + sign * term J k i)) in
        Z.max (signed 1) (signed (-1))
    end.

  (** Of Σ |g_i|. Each |g_i| is at most a line, but for the [signs] entries where that line is worst. *)
  Definition on_cube (J : form) : Z :=
    let (c, reach) := (origin J, memo n (form_reach J)) in
    let slope := memo n (fun i => Z.shiftl (c i) b / Z.max (Z.max (Z.abs (c i)) (reach i)) 1) in
    let gap := memo n (fun i => let at_end x := Z.shiftl (Z.abs x) b - slope i * x in
                                Z.max (at_end (c i - reach i)) (at_end (c i + reach i))) in
    let ahead i j := (gap i <? gap j) || (gap i =? gap j) && (j <? i)%nat in
    let tried := memo n (fun i => length (indices n (ahead i)) <? signs)%nat in
    let others f := zsum n (fun i => if tried i then 0 else f i) in
    over_signs J (indices n tried) (down (others (fun i => c i * slope i)) b)
      (memo (symbols J) (fun k => down (others (fun i => term J k i * slope i)) b))
    + up (others gap) b + zsum n (blur J) + Z.of_nat (symbols J) + 1.

  (** The rows share the first symbols, and the goal is convex in those. So it is largest where they are 1 or -1. *)
  Fixpoint over_corners (rows : nat -> form) (radii : nat -> nat -> Z) (first : nat) (c : nat -> nat -> Z) : Z :=
    match first with
    | O => Linear.enclosed_bound P G (fun r => Enclosures.Build_enclosure (c r) (radii r) [])
    | S k =>
        let moved sign := memo (count G) (fun r => memo n (fun i => c r i + sign * term (rows r) k i)) in
        Z.max (over_corners rows radii k (moved 1)) (over_corners rows radii k (moved (-1)))
    end.

  Definition beyond (first : nat) (J : form) (i : nat) : Z :=
    zsum (symbols J - first) (fun k => Z.abs (term J (first + k)%nat i)) + blur J i.

  Definition jacobian_bound (first : nat) (rows : nat -> form) : Z :=
    if negb (Linear.is_kind (norm_out P) Linf || (count G =? 1)%nat)
    then over_corners rows (memo (count G) (fun r => memo n (beyond first (rows r)))) first (fun r => origin (rows r))
    else if Linear.is_kind (norm_in P) Linf && negb (any_fixed P G) then zmax (count G) (fun r => on_cube (rows r))
    else Linear.enclosed_bound P G (memo (count G) (fun r => as_enclosure (rows r))).
End Norms.

Section Sound.
  Variables (P : problem) (G : goal) (signs : nat) (t : vector).
  Local Notation n := (dimension P).
  Local Notation b := (bits P).
  Local Notation u := (two (bits P)).
  Hypotheses (Bits : (0 <= b)%Z) (Some_direction : (0 < n)%nat) (Face : in_face P G t).
  Let Positive := two_pos _ Bits.

  Let goal (g : nat -> vector) : R := norm (norm_out P) (count G) (fun r => sum n (fun i => g r i * t i)).

  Lemma goal_same g h : (forall r i, g r i = h r i) -> goal g <= goal h.
  Proof. intros E. right. f_equal. extensionality r. now extensionality i. Qed.

  Lemma form_deviates J theta g : in_cube theta -> form_holds n J theta g ->
    Enclosures.deviates n (as_enclosure J) (fun i => g i - IZR (origin J i)).
  Proof.
    intros Cube H y. unfold Enclosures.leeway, Enclosures.weighed.
    cbn [as_enclosure Enclosures.noises Enclosures.radius].
    replace (sum n _) with (sum n (fun i => varying_part J theta i * y i) + sum n
      (fun i => (g i - form_value J theta i) * y i))
      by (unfold form_value; one_sum; apply sum_ext; intros; lra).
    eapply Rle_trans; [apply Rabs_triang|]. apply Rplus_le_compat.
    2: { apply sum_abs_le. intros. apply abs_mul_le; auto using Rle_refl. }
    unfold varying_part, applied. erewrite sum_ext by (intros; symmetry; apply sum_scale_r). rewrite sum_swap. clear H.
    induction (symbols J) as [|k IH]; [simpl; cases; lra|]. rewrite seq_S, map_app, Enclosures.total_app. cbn [sum].
    eapply Rle_trans; [apply Rabs_triang|]. apply Rplus_le_compat; [easy|]. simpl. rewrite Rplus_0_r, <- Rmult_1_r.
    replace (sum n _) with (Enclosures.inner n (term J k) y * theta k)
      by (unfold Enclosures.inner; one_sum; apply sum_ext; intros; lra).
    apply abs_mul_le; [lra|apply Cube].
  Qed.

  Lemma over_signs_bounds J theta : in_cube theta -> forall tried c terms,
    IZR c + applied (symbols J) terms theta + sum_over (selected O tried) (fun i => Rabs (form_value J theta i))
    <= IZR (over_signs J tried c terms).
  Proof.
    intros Cube. induction tried as [|i rest IH]; intros c terms; cbn [over_signs].
    - pose proof (small_applied (symbols J) terms theta (fun k _ => Cube k)) as ?%abs_le. rewrite plus_IZR.
      change (sum_over _ _) with 0. lra.
    - assert (Signed : forall sign, applied (symbols J) (fun k => terms k + sign * term J k i)%Z theta
                                    = applied (symbols J) terms theta + IZR sign * varying_part J theta i).
      { intros. unfold varying_part, applied. one_sum. apply sum_ext. intros. autorewrite with real. lra. }
      change (i :: rest) with ([i] ++ rest). rewrite sum_over_app, max_IZR. unfold memo.
      change (sum_over (selected O [i]) _) with (0 + Rabs (IZR (origin J i) + varying_part J theta i)).
      unfold Rabs at 1. destruct (Rcase_abs _); [eapply Rle_trans; [|apply Rmax_r]|eapply Rle_trans; [|apply Rmax_l]];
        (eapply Rle_trans; [|apply IH]); rewrite Signed, plus_IZR, mult_IZR; lra.
  Qed.

  Lemma magnitude_below c x reach k : Rabs (x - c) <= reach ->
    Rabs x * u <= x * k + Rmax (Rabs (c - reach) * u - k * (c - reach)) (Rabs (c + reach) * u - k * (c + reach)).
  Proof.
    intros I%abs_le. assert (J : c - reach <= x <= c + reach) by lra.
    assert (Abs : forall y, y * u <= Rabs y * u /\ - y * u <= Rabs y * u) by (intros; cases; nra).
    generalize (linear_at_ends (u - k) _ _ _ J) (linear_at_ends (- u - k) _ _ _ J) (Abs (c - reach)) (Abs (c + reach)).
    generalize (Rabs (c - reach)) (Rabs (c + reach)). clear. intros. cases; lra.
  Qed.

  Lemma on_cube_bounds J theta g : in_cube theta -> form_holds n J theta g -> mass n g <= IZR (on_cube P signs J).
  Proof.
    intros Cube H. unfold on_cube. set (reach := memo n (form_reach J)). set (slope := memo n (fun i => _ / _)%Z).
    set (gap := memo n (fun i => Z.max _ _)). set (tried := memo n (fun i => _ <? signs)%nat). unfold memo.
    set (c := zsum n (fun i => if tried i then _ else (origin J i * _)%Z)).
    set (gaps := zsum n (fun i => if tried i then _ else gap i)).
    set (terms k := zsum n (fun i => if tried i then 0 else term J k i * slope i)%Z).
    pose proof (over_signs_bounds J theta Cube (indices n tried) (down c b) (fun k => down (terms k) b)) as Signs.
    fold (pick n tried) in Signs. rewrite sum_picked in Signs. set (own := sum n _) in Signs.
    assert (Lines : (mass n g - IZR (zsum n (blur J)) - own) * u <= IZR c + applied (symbols J) terms theta + IZR gaps).
    { replace (applied _ terms _) with (sum n (fun i => if tried i then 0 else varying_part J theta i * IZR (slope i))).
      2: { unfold applied, terms.
           erewrite (sum_ext (symbols J)) by (intros; rewrite zsum_real; symmetry; apply sum_scale_r).
           rewrite sum_swap. apply sum_ext. intros i _. destruct (tried i); [rewrite sum_zero; intros; lra|].
           unfold varying_part, applied. one_sum. apply sum_ext. intros. rewrite mult_IZR. lra. }
      unfold mass, own, c, gaps. rewrite !zsum_real. one_sum. apply sum_le. intros i Near%H.
      assert (Size : Rabs (g i) - IZR (blur J i) <= Rabs (form_value J theta i)) by (revert Near; cases; lra).
      destruct (tried i); [nra|]. pose proof (Rle_trans _ _ _ (Rabs_pos _) Near).
      assert (Reach : Rabs (form_value J theta i - IZR (origin J i)) <= IZR (reach i)).
      { generalize (spread_bounds J theta i Cube). unfold reach, memo, form_reach, form_value.
        rewrite plus_IZR, !abs_le. lra. }
      apply (magnitude_below _ _ _ (IZR (slope i))) in Reach. unfold gap, memo. clearbody slope reach.
      autorewrite with real.
      unfold form_value in Reach at 2. nra. }
    pose proof (rounded_terms _ Bits _ terms theta (fun k (_ : (k < symbols J)%nat) => Cube k)) as ?%abs_le.
    pose proof (down_near _ Bits c). pose proof (up_ge gaps _ Bits). rewrite !plus_IZR.
    apply (Rmult_le_compat_r u) in Signs; [|lra]. apply Rmult_le_reg_r with u; [easy|]. unfold terms in *. lra.
  Qed.

  Lemma over_corners_bounds rows radii eps (rest : nat -> vector) : in_cube eps ->
    (forall r i, (r < count G)%nat -> (i < n)%nat -> Rabs (rest r i) <= IZR (radii r i)) -> forall first c,
    goal (fun r i => IZR (c r i) + applied first (fun k => term (rows r) k i) eps + rest r i)
    <= IZR (over_corners P G rows radii first c).
  Proof.
    intros Cube Rest. induction first as [|k IH]; intros c; cbn [over_corners].
    - eapply Rle_trans; [|apply (Linear.enclosed_bounds P G _ rest t); auto].
      + apply (goal_same _ (fun r i => IZR (c r i) + rest r i)). intros. unfold applied. simpl. lra.
      + intros r R y. unfold Enclosures.leeway. simpl. rewrite Rplus_0_l. apply sum_abs_le. intros.
        apply abs_mul_le; auto using Rle_refl.
    - rewrite max_IZR. unfold memo. pose proof (Cube k) as ?%abs_le.
      eapply norm_convex with (l := (1 + eps k) / 2);
        [lra| |eapply Rle_trans; [apply IH|apply Rmax_l]|eapply Rle_trans; [apply IH|apply Rmax_r]].
      intros r _. cbv beta. one_sum. apply sum_ext. intros. unfold applied. cbn [sum]. autorewrite with real. lra.
  Qed.

  Theorem jacobian_bounds first rows eps g : in_cube eps ->
    (forall r, (r < count G)%nat -> (first <= symbols (rows r))%nat /\
       exists theta, in_cube theta /\ agree first eps theta /\ form_holds n (rows r) theta (g r)) ->
    goal g <= IZR (jacobian_bound P G signs first rows).
  Proof.
    intros Cube Rows. unfold jacobian_bound, memo. destruct (_ || _) eqn:Separate; cbn [negb]; [destruct (_ && _)|].
    - assert (Each : forall r, (r < count G)%nat ->
        Rabs (sum n (fun i => g r i * t i)) <= IZR (zmax (count G) (fun r => on_cube P signs (rows r)))).
      { intros r R. eapply Rle_trans; [|apply IZR_le, zmax_ge, R]. destruct (Rows r R) as (_ & theta & Theta & _ & H).
        eapply Rle_trans; [|apply (on_cube_bounds _ _ _ Theta H)]. apply sum_abs_le. intros i I. rewrite <- Rmult_1_r.
        apply abs_mul_le; [lra|]. eapply Rle_trans; [apply norm_entry, I|apply Face]. }
      unfold goal. destruct (Linear.is_kind_spec (norm_out P) Linf) as [->|_].
      + apply norm_inf_le. split; [apply IZR_le, zmax_nonneg|easy].
      + apply Nat.eqb_eq in Separate. rewrite Separate in *. rewrite norm_single. apply Each. lia.
    - eapply Rle_trans; [|apply (Linear.enclosed_bounds P G _ (fun r i => g r i - IZR (origin (rows r) i)) t); auto].
      + apply (goal_same _ (fun r i => IZR (origin (rows r) i) + (g r i - IZR (origin (rows r) i)))). intros. lra.
      + intros r (_ & theta & Theta & _ & H)%Rows. now apply (form_deviates _ theta).
    - eapply Rle_trans; [|apply (over_corners_bounds _ _ eps
        (fun r i => g r i - IZR (origin (rows r) i) - applied first (fun k => term (rows r) k i) eps) Cube)].
      + apply goal_same. intros. lra.
      + intros r i (More & theta & Theta & Agree & H)%Rows B%H. unfold beyond, form_value, varying_part in *.
        rewrite <- (applied_agree _ _ _ _ _ Agree), plus_IZR by easy. set (others := (symbols (rows r) - first)%nat).
        pose proof (small_applied others (fun k => term (rows r) (first + k)%nat i) _
          (fun k _ => Theta (first + k)%nat)) as Small.
        unfold applied in *. replace (symbols (rows r)) with (first + others)%nat in B by lia. rewrite sum_split in B.
        rewrite abs_le in *. lra.
  Qed.
End Sound.
