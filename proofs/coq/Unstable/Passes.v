(** Tangents as rounded linear forms, with a bound on their errors: `errors` and `passed_back` of tangents.py.

    Along a chain, level l holds [breadth l] tangents x. Each is passed on as middle · x + y, and the weights of link l
    take those to level l + 1. A backward pass writes a tangent as a form in level 0 and in the y of all levels. *)

From Lip Require Export Gradient.Chords.
From Lip Require Import Claims.Directions.

(** Slopes are within [swing] of [midway], and y exceeds their share by at most [surplus]. *)
Record chain := {
  breadth : nat -> nat;
  midway : nat -> nat -> Z; swing : nat -> nat -> Z; surplus : nat -> nat -> Z;
  onward : nat -> packed; onward_abs : nat -> packed }.

(** Bounds on the tangents, on how far rounding the weights has moved them, and on what a backward pass loses. *)
Record doubts := { at_most : nat -> Z; drift : nat -> Z; loss : Z }.

Section Passes.
  Local Open Scope Z_scope.
  Variables (b places : Z) (C : chain).  (* of the weights, and of the slopes *)

  Definition next_doubts (l : nat) (D : doubts) : doubts :=
    let (n, m) := (breadth C l, breadth C (S l)) in
    let sloped f j := up (f j * (Z.abs (midway C l j) + swing C l j)) places in
    let sizes := zvector n (fun j => sloped (at_most D) j + surplus C l j) in
    let noise := up (zsum n sizes) b in
    let carried f := let exact := matvec (onward_abs C l) f in zvector m (fun i => up (exact i) b + noise) in
    {| at_most := carried sizes;
       drift := carried (zvector n (sloped (drift D)));
       loss := loss D + noise + up (zsum n (fun j => if midway C l j =? 0 then 0 else at_most D j)) b |}.

  Definition first_doubts : doubts := let unit := Z.shiftl 1 b in Build_doubts (fun _ => unit) (fun _ => 0) 0.

  (** Per level up to [last], and per tangent. *)
  Definition row_errors (last : nat) : nat -> nat -> Z :=
    let found := of_list first_doubts (stages next_doubts last 0 first_doubts) in
    fun l i => drift (found l) i + loss (found l).

  (** The form c at level l, as one in level 0 and one in the y of each level. *)
  Fixpoint passed_back (l : nat) (c : nat -> Z) : (nat -> Z) * (nat -> nat -> Z) :=
    match l with
    | O => (c, fun _ _ => 0)
    | S k =>
        let (n, middle) := (breadth C k, midway C k) in
        let exact := vecmat n (breadth C l) c (onward C k) in
        let on_y := zvector n (fun j => down (exact j) b) in
        let (direct, later) :=
          passed_back k (zvector n (fun j => let c := on_y j in if c =? 0 then 0 else down (c * middle j) places)) in
        (direct, set later k on_y)
    end.

  Definition tangent_form (l i : nat) := passed_back l (set (fun _ => 0) i (Z.shiftl 1 b)).
End Passes.

Section Sound.
  Variables (b places : Z) (C : chain) (last : nat) (x y : nat -> vector).
  Hypotheses (Hb : (0 <= b)%Z) (Places : (0 <= places)%Z).
  Local Notation B := (two b).
  Local Notation U := (two places).
  Local Notation n := (breadth C).
  Let Pb := two_pos _ Hb.
  Let Pu := two_pos _ Places.

  Definition passed_on (l : nat) (v : vector) : vector := fun j => IZR (midway C l j) / U * v j + y l j.

  Record flows_along : Prop := {
    first_small : forall j, (j < n 0)%nat -> Rabs (x O j) <= 1;
    added_small : forall l j, (l < last)%nat -> (j < n l)%nat -> 0 <= IZR (swing C l j) /\
      Rabs (y l j) * B * U <= IZR (swing C l j) * (Rabs (x l j) * B) + IZR (surplus C l j) * U;
    links_round : forall l i, (l < last)%nat -> (i < n (S l))%nat ->
      ascending 0 (n l) (onward C l i) = true /\ onward_abs C l i = absolute (onward C l i) /\
      Rabs (B * x (S l) i - rdot (onward C l i) (passed_on l (x l))) <= mass (n l) (passed_on l (x l)) }.

  Hypothesis Flows : flows_along.

  Definition form_value (l : nat) (F : (nat -> Z) * (nat -> nat -> Z)) : R :=
    applied (n 0) (fst F) (x O) + sum l (fun k => applied (n k) (snd F k) (y k)).

  (** v holds the tangents of the network with the rounded weights. *)
  Definition tracks (l : nat) (D : doubts) (v : vector) : Prop :=
    (forall j, (j < n l)%nat -> Rabs (x l j) * B <= IZR (at_most D j) /\ Rabs (v j) * B <= IZR (at_most D j) /\
                                Rabs (x l j - v j) * B <= IZR (drift D j)) /\
    forall c, Rabs (applied (n l) c v - form_value l (passed_back b places C l c)) <= IZR (loss D).

  Lemma sloped_bounds m r w size extra added : 0 <= IZR r -> Rabs w * B <= IZR size ->
    Rabs added * B * U <= IZR r * IZR size + extra * U ->
    Rabs (IZR m / U * w + added) * B <= IZR (up (size * (Z.abs m + r)) places) + extra.
  Proof.
    intros R W A. apply Rmult_le_reg_r with U; [easy|]. pose proof (up_ge (size * (Z.abs m + r)) _ Places) as Up.
    autorewrite with real in Up. pose proof (Rabs_triang (IZR m / U * w) added) as T.
    apply (Rmult_le_compat_r (B * U)) in T; [|nra]. unfold Rdiv in *.
    rewrite !Rabs_mult, (Rabs_pos_eq (/ U)) in T by now apply Rlt_le, Rinv_0_lt_compat.
    replace ((_ + Rabs added) * (B * U)) with (Rabs (IZR m) * (Rabs w * B) + Rabs added * B * U) in T by (field; lra).
    pose proof (Rmult_le_compat_l _ _ _ (Rabs_pos (IZR m)) W). lra.
  Qed.

  Lemma slopes_lose l D v c : tracks l D v ->
    Rabs (applied (n l) c (passed_on l v) - applied (n l) c (y l)
          - applied (n l) (fun j => if c j =? 0 then 0 else down (c j * midway C l j) places)%Z v)
    <= IZR (up (zsum (n l) (fun j => if midway C l j =? 0 then 0 else at_most D j)%Z) b).
  Proof.
    intros [Sizes _]. apply Rmult_le_reg_r with B; [easy|]. eapply Rle_trans; [|now apply up_ge].
    rewrite <- (Rabs_pos_eq B), <- Rabs_mult, zsum_real by lra. unfold applied, passed_on. one_sum. apply sum_abs_le.
    intros j (_ & V & _)%Sizes. replace (if (c j =? 0)%Z then _ else _) with (down (c j * midway C l j) places)
      by (destruct (Z.eqb_spec (c j) 0) as [->|]; [apply Z.shiftr_0_l|easy]).
    destruct (Z.eqb_spec (midway C l j) 0) as [->|_].
    - rewrite Z.mul_0_r. unfold down. rewrite Z.shiftr_0_l. apply abs_le. lra.
    - pose proof (down_near _ Places (c j * midway C l j)) as N. rewrite mult_IZR in N. set (d := IZR (down _ _)) in *.
      set (m := IZR (midway C l j) / U). replace (IZR (midway C l j)) with (m * U) in N by (unfold m; field; lra).
      replace (_ * B) with ((IZR (c j) * m - d) * (v j * B)) by lra. rewrite <- Rmult_1_l.
      apply abs_mul_le; [apply abs_le; split; nra|now rewrite Rabs_mult, (Rabs_pos_eq B) by lra].
  Qed.

  Lemma next_tracks l D v : (l < last)%nat -> tracks l D v ->
    tracks (S l) (next_doubts b places C l D) (fun i => rdot (onward C l i) (passed_on l v) / B).
  Proof.
    intros L T. pose proof T as [Sizes Forms]. unfold tracks, next_doubts. cbn [at_most drift loss].
    set (sizes := zvector (n l) (fun j => (_ + surplus C l j)%Z)). set (drifts := zvector (n l) (fun j => up _ places)).
    set (noise := up (zsum (n l) sizes) b).
    assert (After : forall w, (forall j, (j < n l)%nat -> Rabs (w j) * B <= IZR (at_most D j)) ->
      (forall j, (j < n l)%nat -> Rabs (passed_on l w j) * B <= IZR (sizes j)) /\
      mass (n l) (passed_on l w) <= IZR noise).
    { intros w W. assert (A : forall j, (j < n l)%nat -> Rabs (passed_on l w j) * B <= IZR (sizes j)).
      { intros j J. unfold sizes. rewrite zvector_entry, plus_IZR by easy. destruct (added_small Flows l j L J).
        destruct (Sizes j J) as [? _]. apply sloped_bounds; auto. nra. }
      split; [easy|]. apply Rmult_le_reg_r with B; [easy|]. eapply Rle_trans; [|now apply up_ge]. unfold mass.
      rewrite zsum_real, <- sum_scale_r. now apply sum_le. }
    destruct (After (x l)) as [True Noise]; [apply Sizes|]. destruct (After v) as [Rounded Noise']; [apply Sizes|].
    assert (Drifts : forall j, (j < n l)%nat -> Rabs (passed_on l (x l) j - passed_on l v j) * B <= IZR (drifts j)).
    { intros j J. unfold drifts, passed_on. rewrite zvector_entry, <- Rplus_0_r by easy.
      replace (_ - _) with (IZR (midway C l j) / U * (x l j - v j) + 0) by lra.
      destruct (added_small Flows l j L J) as [? _], (Sizes j J) as (_ & _ & ?). pose proof (Rabs_pos (x l j - v j)).
      apply sloped_bounds; auto. rewrite Rabs_R0. assert (0 <= IZR (drift D j)) by nra. nra. }
    split.
    - intros i I. destruct (links_round Flows l i L I) as (Up & Abs & Near). rewrite !zvector_entry, !plus_IZR by easy.
      assert (Through : forall w f, (forall j, (j < n l)%nat -> Rabs (w j) * B <= IZR (f j)) ->
        Rabs (rdot (onward C l i) w) <= IZR (up (matvec (onward_abs C l) f i) b)).
      { intros w f W. apply Rmult_le_reg_r with B; [easy|]. eapply Rle_trans; [|now apply up_ge].
        rewrite matvec_real, Abs, Rmult_comm, <- (Rabs_pos_eq B), <- Rabs_mult, <- rdot_scale by lra.
        apply (rdot_absolute _ _ _ _ _ Up). intros j ?%W. rewrite Rabs_mult, (Rabs_pos_eq B); lra. }
      apply Through in True, Rounded, Drifts.
      replace (rdot _ (fun j => _ - _))
        with (1 * rdot (onward C l i) (passed_on l (x l)) + -1 * rdot (onward C l i) (passed_on l v)) in Drifts
        by (rewrite <- rdot_linear; f_equal; extensionality j; lra).
      assert (Scale : forall a, Rabs a * B = Rabs (a * B)) by (intros; rewrite Rabs_mult, (Rabs_pos_eq B); lra).
      rewrite !Scale, Rmult_minus_distr_r. unfold Rdiv. rewrite Rmult_assoc, Rinv_l by lra.
      pose proof (magnitudes_nonneg (n l) (passed_on l v) : 0 <= mass _ _). rewrite !abs_le in *. lra.
    - intros c. cbn [passed_back]. set (exact := vecmat _ _ _ _). set (on_y := zvector _ (fun j => down (exact j) b)).
      pose proof (slopes_lose l D v on_y T) as Slopes. rewrite <- (applied_zvector _ _ v) in Slopes.
      set (on_x := zvector _ _) in Slopes |- *. specialize (Forms on_x).
      destruct (passed_back b places C l on_x) as [direct later].
      replace (form_value _ _) with (form_value l (direct, later) + applied (n l) on_y (y l)).
      2: { unfold form_value, set. cbn [fst snd sum]. rewrite Nat.eqb_refl, Rplus_assoc. do 2 f_equal. apply sum_ext.
           intros k K. destruct (Nat.eqb_spec k l); [lia|easy]. }
      pose proof (rounded_form _ Hb (n l) exact (passed_on l v)) as Weights.
      rewrite <- (applied_zvector _ (fun j => down _ _)) in Weights. fold on_y in Weights.
      set (value := applied (n (S l)) c _). replace (applied _ exact _) with (value * B) in Weights.
      2: { unfold applied at 1, exact. rewrite vecmat_real by (intros; now apply Flows). unfold value, applied.
           one_sum. apply sum_ext. intros. field. lra. }
      assert (Rabs (value - applied (n l) on_y (passed_on l v)) <= IZR noise) by (rewrite abs_le in *; split; nra).
      rewrite !plus_IZR. rewrite abs_le in *. lra.
  Qed.

  Lemma later_zero : forall l c k j, (l <= k)%nat -> snd (passed_back b places C l c) k j = 0%Z.
  Proof.
    induction l; intros c k j K; [easy|]. cbn [passed_back]. set (F := passed_back _ _ _ l _).
    assert (Zero : (l <= k)%nat -> snd F k j = 0%Z) by apply IHl. destruct F. unfold set. cbn [snd] in *.
    destruct (Nat.eqb_spec k l); [|apply Zero]; lia.
  Qed.

  Theorem form_is_near l i : (l <= last)%nat -> (i < n l)%nat ->
    Rabs (B * x l i - form_value last (tangent_form b places C l i)) <= IZR (row_errors b places C last l i).
  Proof.
    intros L I. unfold row_errors, of_list. rewrite stages_nth, (proj2 (Nat.leb_le _ _) L).
    assert (exists v, tracks l (nested (next_doubts b places C) (first_doubts b) l) v) as (v & Sizes & Forms).
    { clear I. induction l as [|l IH]; [|destruct IH; [lia|]; eexists; apply next_tracks; eauto].
      exists (x O). split; unfold form_value; cbn [nested first_doubts at_most drift loss passed_back fst sum].
      - intros j ?%(first_small Flows). rewrite shiftl_real, Rminus_diag_eq, Rabs_R0 by easy. nra.
      - intros. apply abs_le. lra. }
    destruct (Sizes i I) as (_ & _ & Drift). specialize (Forms (set (fun _ => 0%Z) i (Z.shiftl 1 b))).
    fold (tangent_form b places C l i) in Forms. unfold applied, set in Forms.
    rewrite (sum_single _ _ i I), Nat.eqb_refl, shiftl_real in Forms by (easy || intros j _ ->%Nat.eqb_neq; lra).
    replace (form_value last _) with (form_value l (tangent_form b places C l i)).
    - rewrite <- (Rabs_pos_eq B), <- Rabs_mult in Drift by lra. rewrite plus_IZR. rewrite abs_le in *. lra.
    - unfold form_value. replace last with (l + (last - l))%nat by lia.
      rewrite sum_split, (sum_zero (last - l)); [lra|]. intros k _. apply sum_zero. intros j _. unfold tangent_form.
      rewrite later_zero by lia. lra.
  Qed.
End Sound.
