(** Ranges from a forward zonotope: the counterpart of forward_zonotope.py, argued in ranges.md.

    A layer's values are b + Σ ε_k generator_k, with b in a box and each ε_k in [-1, 1]. They are taken in the units of
    the integers. *)

From Lip Require Export Rules.Intervals.
From Lip Require Import Gradient.Chords.

Record zonotope := { base_box : span; generators : nat; generator : nat -> nat -> Z }.

(** A unit's output is 0, or z, or slope · z plus a gap.
The slope and the gap's ends have the bits and twice the bits. *)
Inductive passage := Dropped | Kept | Relaxed (slope least most : Z).

Section Steps.
  Local Open Scope Z_scope.
  Variable b : Z.

  (** With a new generator for each radius that is not 0. *)
  Definition enlarged (n : nat) (box : span) (old : nat) (generator : nat -> nat -> Z) (radius : nat -> Z) : zonotope :=
    let S := pick n (fun j => negb (radius j =? 0)) in
    Build_zonotope box (old + chosen S) (join old generator
      (fun q => set (fun _ => 0) (choice S q) (radius (choice S q)))).

  Definition of_box (n : nat) (lo hi : nat -> Z) : zonotope :=
    let middle := memo n (fun j => down (lo j + hi j) 1) in
    enlarged n (Build_span middle middle) 0 (fun _ _ => 0) (fun j => hi j - middle j).

  (** Rounding moves each generator by less than 1. *)
  Definition mapped (n m : nat) (A : affine) (noise : Z) (Y : zonotope) : zonotope :=
    let (ends, lost) := (image_range b A n (bottom (base_box Y)) (top (base_box Y)) noise, Z.of_nat (generators Y)) in
    {| base_box := Build_span (zvector m (fun i => fst (ends i) - lost)) (zvector m (fun i => snd (ends i) + lost));
       generators := generators Y;
       generator := parallel_rows (generators Y) m (fun k =>
         let exact := matvec (mweight A) (generator Y k) in fun i => down (exact i) b) |}.

  Definition zonotope_range (Y : zonotope) (i : nat) : Z * Z :=
    let spread := zsum (generators Y) (fun k => Z.abs (generator Y k i)) in
    (bottom (base_box Y) i - spread, top (base_box Y) i + spread).

  (** The box's new ends at a unit, and the radius that covers the gap, the old box, and the generators' rounding. *)
  Definition relaxed_entry (Y : zonotope) (p : passage) (i : nat) : Z * Z * Z :=
    match p with
    | Dropped => (0, 0, 0)
    | Kept => (bottom (base_box Y) i, top (base_box Y) i, 0)
    | Relaxed slope least most =>
        let least := least - largest_product (base_box Y) i (- slope) in
        let most := most + largest_product (base_box Y) i slope in
        let centre := down (least + most) (b + 1) in
        (centre, centre, up most b - centre + Z.of_nat (generators Y))
    end.

  Definition relaxed (n : nat) (passages : nat -> passage) (Y : zonotope) : zonotope :=
    let passages := memo n passages in
    let entries := memo n (fun i => relaxed_entry Y (passages i) i) in
    let scaled k := let g := generator Y k in fun i =>
      match passages i with Dropped => 0 | Kept => g i | Relaxed slope _ _ => down (g i * slope) b end in
    enlarged n (Build_span (fun i => fst (fst (entries i))) (fun i => snd (fst (entries i)))) (generators Y) scaled
      (fun i => snd (entries i)).
End Steps.

Definition in_zonotope (known : nat -> Prop) (Y : zonotope) (v : vector) : Prop :=
  exists symbols, small (generators Y) symbols /\ forall j, known j ->
    IZR (bottom (base_box Y) j) <= v j - applied (generators Y) (fun k => generator Y k j) symbols
    <= IZR (top (base_box Y) j).

Lemma enlarged_holds n box old g radius symbols v : small old symbols ->
  (forall j, (j < n)%nat -> let rest := v j - applied old (fun k => g k j) symbols in
     radius j = 0%Z /\ IZR (bottom box j) <= rest <= IZR (top box j) \/
     top box j = bottom box j /\ Rabs (rest - IZR (bottom box j)) <= IZR (radius j)) ->
  in_zonotope (fun j => j < n)%nat (enlarged n box old g radius) v.
Proof.
  intros Small H. set (new j := (v j - applied old (fun k => g k j) symbols - IZR (bottom box j)) / IZR (radius j)).
  set (S := pick n (fun j => negb (radius j =? 0)%Z)). exists (join old symbols (fun q => new (choice S q))).
  cbn [enlarged generators generator base_box]. fold S. split.
  - intros k K. unfold join. destruct (Nat.ltb_spec k old); [auto|].
    destruct (picked n (fun j => negb (radius j =? 0)%Z) (k - old)) as [J N%negb_true_iff%Z.eqb_neq]; [fold S; lia|].
    fold S in J, N. destruct (H _ J) as [[]|[_ B]]; [easy|]. apply not_0_IZR in N. set (j := choice S _) in *.
    replace (_ - _ - _) with (new j * IZR (radius j)) in B by now unfold new; field.
    rewrite abs_le in *. assert (0 < IZR (radius j)) by lra. split; nra.
  - intros j J. specialize (H j J). unfold applied in *. rewrite sum_split.
    rewrite (sum_ext old _ (fun k => IZR (g k j) * symbols k)) by (intros; now rewrite !join_left).
    set (f i := IZR (set (fun _ => 0%Z) i (radius i) j) * new i).
    rewrite (sum_ext (chosen S) _ (fun q => f (choice S q))) by (intros; now rewrite !join_right).
    fold (sum_over S f). unfold S, f, set. rewrite sum_picked, (sum_single n _ j J), Nat.eqb_refl.
    2: { intros i _ ->%not_eq_sym%Nat.eqb_neq. destruct (negb _); lra. }
    destruct (Z.eqb_spec (radius j) 0) as [E|N]; cbn [negb].
    + destruct H as [[_ ?]|[-> B]]; [lra|]. rewrite E, abs_le in B. lra.
    + destruct H as [[]|[-> _]]; [easy|]. apply not_0_IZR in N. unfold new, applied. split; right; now field.
Qed.

Lemma range_holds known Y v i : in_zonotope known Y v -> known i ->
  IZR (fst (zonotope_range Y i)) <= v i <= IZR (snd (zonotope_range Y i)).
Proof.
  intros (symbols & Small & H) ?%H. apply (small_applied _ (fun k => generator Y k i)), abs_le in Small.
  cbn [zonotope_range fst snd]. rewrite minus_IZR, plus_IZR. lra.
Qed.

Lemma of_box_holds n lo hi v : (forall j, (j < n)%nat -> IZR (lo j) <= v j <= IZR (hi j)) ->
  in_zonotope (fun j => j < n)%nat (of_box n lo hi) v.
Proof.
  intros H. apply (enlarged_holds _ _ _ _ _ v); [now intros k ?|]. intros j ?%H. right. split; [easy|].
  pose proof (down_le (lo j + hi j) 1 ltac:(easy)) as D. change (two 1) with 2 in D. unfold memo, applied.
  cbn [bottom sum]. autorewrite with real in *. apply abs_le. lra.
Qed.

Section Sound.
  Variable b : Z.
  Hypothesis Bits : (0 <= b)%Z.
  Local Notation u := (two b).
  Let Positive := two_pos _ Bits.

  Lemma mapped_holds n m A noise Y (known : nat -> Prop) (a z : vector) :
    in_zonotope (fun j => j < n)%nat Y (fun j => a j * u) ->
    (forall i, known i -> (i < m)%nat /\ (exists r c, rounds b A i r c /\ ascending 0 n r = true) /\
       Rabs (z i - rdot (mweight A i) a - IZR (mbias A i)) <= IZR (b2z (inexact A i)) * IZR noise) ->
    in_zonotope known (mapped b n m A noise Y) z.
  Proof.
    intros (symbols & Small & H) Rows. exists symbols. split; [easy|]. intros i (I & (r & c & Rounds & Up) & Row)%Rows.
    cbn [mapped generators generator base_box bottom top]. rewrite !zvector_entry, minus_IZR, plus_IZR by easy.
    set (part j := applied (generators Y) (fun k => generator Y k j) symbols / u).
    assert (Part : forall j, part j * u = applied (generators Y) (fun k => generator Y k j) symbols)
      by (intros; unfold part; field; lra).
    pose proof (rounded_terms _ Bits _ (fun k => matvec (mweight A) (generator Y k) i) _ Small) as Round.
    rewrite (applied_matvec _ _ _ _ _ (fun j => u * part j)), rdot_scale in Round by (intros; rewrite <- Part; lra).
    replace (applied _ (fun k => parallel_rows _ _ _ k i) _)
      with (applied (generators Y) (fun k => down (matvec (mweight A) (generator Y k) i) b) symbols)
      by (apply sum_ext; intros; now rewrite parallel_rows_entry).
    destruct (image_range_bounds b A n (bottom (base_box Y)) (top (base_box Y)) noise i r c
                (fun j => 1 * a j + -1 * part j) (z i - rdot (mweight A i) part) Bits Rounds Up).
    - intros j ?%H. specialize (Part j). lra.
    - rewrite rdot_linear. rewrite abs_le in *. lra.
    - apply abs_le in Round. split; nra.
  Qed.

  Definition passes (known : Prop) (p : passage) (z a : R) : Prop :=
    match p with
    | Dropped => a = 0
    | Kept => known /\ a = z
    | Relaxed slope least most => known /\ IZR least <= a * u - IZR slope * z <= IZR most
    end.

  Lemma relaxed_holds n passages Y known z a : in_zonotope known Y z ->
    (forall j, (j < n)%nat -> passes (known j) (passages j) (z j) (a j)) ->
    in_zonotope (fun j => j < n)%nat (relaxed b n passages Y) a.
  Proof.
    intros (symbols & Small & H) Passes. apply (enlarged_holds _ _ _ _ _ symbols); [easy|]. intros j Pass%Passes.
    unfold memo. cbn [bottom top].
    destruct (passages j) as [| |slope least most]; cbn [passes relaxed_entry fst snd] in *.
    - left. split; [easy|]. unfold applied. rewrite sum_zero; intros; lra.
    - left. split; [easy|]. destruct Pass as [? ->]. now apply H.
    - right. split; [easy|]. destruct Pass as [Box%H Gap].
      pose proof (rounded_terms _ Bits _ (fun k => generator Y k j * slope)%Z _ Small) as Round%abs_le.
      replace (applied _ (fun k => _ * slope)%Z _)
        with (applied (generators Y) (fun k => generator Y k j) symbols * IZR slope)
        in Round by (unfold applied; one_sum; apply sum_ext; intros; rewrite mult_IZR; lra).
      pose proof (fun c => linear_at_ends (IZR c) _ _ _ Box) as Ends. generalize (Ends slope) (Ends (- slope)%Z).
      rewrite <- !mult_IZR, <- !max_IZR.
      fold (largest_product (base_box Y) j slope) (largest_product (base_box Y) j (- slope)).
      set (low := (least - _)%Z). set (high := (most + _)%Z). pose proof (up_ge high _ Bits) as Up.
      pose proof (down_le (low + high) (b + 1) ltac:(lia)) as Centre. rewrite two_plus, plus_IZR in Centre by easy.
      change (two 1) with 2 in Centre. set (centre := down _ (b + 1)) in *. set (top := up high b) in *.
      unfold low, high in Up, Centre. clearbody centre top. rewrite ?plus_IZR, ?minus_IZR, ?opp_IZR in *. intros.
      apply abs_le. split; apply Rmult_le_reg_r with u; lra.
  Qed.
End Sound.
