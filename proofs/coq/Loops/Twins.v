(** Forms for two trajectories at once: the class [Arithmetic] of loops/arithmetic.py.

    A twin's row 0 holds the values of each of the two, with symbols of its own. Row 1 holds their difference, times a
    factor. Where no rate is claimed, the program never asks for row 1, and so does not compute it. *)

From Lip Require Import Rules.Rates.
From Lip Require Claims.Evaluation.
From Lip Require Export Loops.Reshaping.

Definition twin := nat -> form.

Inductive view := First | Second | Gap.
Definition row_of (v : view) : nat := match v with Gap => 1 | _ => 0 end.

Lemma each_view {A} (P : view -> A -> Prop) : (forall v, exists a, P v a) -> exists f, forall v, P v (f v).
Proof.
  intros H. destruct (H First) as [a ?], (H Second) as [b ?], (H Gap) as [c ?].
  exists (fun v => match v with First => a | Second => b | Gap => c end). now intros [].
Qed.

(** * An activation on an interval *)

Definition defined_for (f : activation) (z : R) : Prop := forall c, f = Smooth c -> defined_at c z.

(** The line with the polygon's upper slope. The gap to any line is extreme at corners. *)
Definition line_through (b : Z) (p : polygon) : fit :=
  let slope := slope_above p in
  let bare := Build_polygon (corners p) 0 0 0 in
  let (most, least) := (polygon_peak bare (Z.shiftl 1 b) slope, - polygon_peak bare (- Z.shiftl 1 b) (- slope))%Z in
  let offset := down (most + least) (b + 1) in
  Build_fit slope offset (up most b - offset + margin p).

Lemma line_through_near b p z a : (0 <= b)%Z -> in_polygon p (z * two b) (a * two b) ->
  near_fit b (line_through b p) z a.
Proof.
  intros B H. pose proof (two_pos b B) as Pos. set (bare := Build_polygon (corners p) 0 0 0).
  assert (Peak : forall c m, IZR c * (a * two b) - IZR m * (z * two b)
    <= IZR (polygon_peak bare c m) + Rabs (IZR c) * IZR (margin p)).
  { intros c m. eapply Rle_trans; [apply (polygon_peak_bounds p), H|]. rewrite <- abs_IZR, <- mult_IZR, <- plus_IZR.
    apply IZR_le.
    unfold polygon_peak. cbn [bare corners margin]. destruct (H 0 0) as (q & I & _). destruct (corners p); [easy|lia]. }
  pose proof (Peak (Z.shiftl 1 b) (slope_above p)) as Most.
  pose proof (Peak (- Z.shiftl 1 b) (- slope_above p))%Z as Least.
  unfold near_fit, line_through. fold bare. cbn [fit_slope fit_offset fit_error]. clear Peak H.
  set (most := polygon_peak _ _ _) in *. set (least := polygon_peak _ _ _) in Least |- *. clearbody most least.
  pose proof (down_le (most + - least) (b + 1) ltac:(lia)) as Down. pose proof (up_ge most b B).
  rewrite two_plus in Down by easy. change (two 1) with 2 in Down. autorewrite with real in *.
  rewrite Rabs_Ropp in Least. rewrite Rabs_pos_eq in Most, Least by lra. apply abs_le.
  split; apply Rmult_le_reg_r with (two b); lra.
Qed.

(** A line near the function, and bounds on its slopes. *)
Definition line_for (A : answers) (b : Z) (f : activation) (lower upper : Z) : result (fit * (Z * Z)) :=
  let one := Z.shiftl 1 b in
  match f with
  | Identity => Ok (Build_fit one 0 0, (one, one))
  | Relu =>
      if (0 <? lower)%Z then Ok (Build_fit one 0 0, (one, one))
      else if (upper <? 0)%Z then Ok (Build_fit 0 0 0, (0, 0)%Z)
      else let chord := (Z.shiftl upper b / Z.max 1 (upper - lower))%Z in
           Ok (line_through b (Build_polygon [(lower, 0); (0, 0); (upper, upper)]%Z 0 chord 0),
               if (lower =? 0)%Z then (one, one) else (0, if (upper =? 0)%Z then 0 else one)%Z)
  | Smooth c =>
      match relax A c b lower upper with
      | Some e => Ok (line_through b (outline e), (slope_low e, slope_high e))
      | None => Rejected "a function may be undefined on a tube"
      end
  end.

Section Lines.
  Variables (A : answers) (b : Z) (f : activation) (lower upper : Z) (l : fit) (least most : Z).
  Hypotheses (True : true_answers A) (Bits : (16 <= b)%Z) (H : line_for A b f lower upper = Ok (l, (least, most))).
  Let inside z := IZR lower <= z * two b <= IZR upper.

  Lemma line_for_near z : inside z -> defined_for f z /\ near_fit b l z (activated f z).
  Proof.
    unfold inside. intros Z. assert (B : (0 <= b)%Z) by lia. pose proof (two_pos b B). unfold line_for in H.
    assert (One : IZR (Z.shiftl 1 b) = two b) by (rewrite shiftl_real by easy; lra).
    destruct f as [| |c]; cbn [activated]; [split; [easy|]..|].
    - injection H as <- _ _. unfold near_fit. cbn [fit_slope fit_offset fit_error]. rewrite One. apply abs_le. lra.
    - destruct (Z.ltb_spec 0 lower) as [?%IZR_lt|?%IZR_le]; [|destruct (Z.ltb_spec upper 0) as [?%IZR_lt|?%IZR_le]].
      1, 2: injection H as <- _ _; unfold near_fit; cbn [fit_slope fit_offset fit_error]; rewrite ?One; cases; nra.
      apply (f_equal (fun r => match r with Ok (p, _) => p | _ => l end)) in H as <-. apply line_through_near; [easy|].
      intros c m. cbn [corners margin]. unfold Rmax. destruct (Rle_dec z 0).
      + destruct (Rle_dec 0 m); [exists (lower, 0%Z)|exists (0, 0)%Z]; (split; [simpl; auto|]); cbn [fst snd]; [nra|].
        assert (z * two b <= 0) by nra. nra.
      + assert (0 <= z * two b) by nra.
        destruct (Rle_dec m c); [exists (upper, upper)|exists (0, 0)%Z]; (split; [simpl; auto|]); cbn [fst snd]; nra.
    - destruct (relax A c b lower upper) as [e|] eqn:E; [|easy].
      destruct (relax_true A True _ _ _ _ _ z Bits E Z) as [[] []].
      apply (f_equal (fun r => match r with Ok (p, _) => p | _ => l end)) in H as <-.
      split; [now intros ? [= <-]|now apply line_through_near].
  Qed.

  Lemma line_for_slopes x y : inside x -> inside y -> x <= y ->
    IZR least * (y - x) <= (activated f y - activated f x) * two b <= IZR most * (y - x).
  Proof.
    unfold inside. intros X Y Le. assert (B : (0 <= b)%Z) by lia. pose proof (two_pos b B) as Pos. unfold line_for in H.
    assert (One : IZR (Z.shiftl 1 b) = two b) by (rewrite shiftl_real by easy; lra). set (one := Z.shiftl 1 b) in *.
    clearbody one.
    destruct f as [| |c]; cbn [activated].
    - injection H as _ <- <-. rewrite One. lra.
    - destruct (Z.ltb_spec 0 lower) as [?%IZR_lt|_]; [|destruct (Z.ltb_spec upper 0) as [?%IZR_lt|_];
        [|destruct (Z.eqb_spec lower 0) as [->|_]; [|destruct (Z.eqb_spec upper 0) as [->|_]]]];
        apply (f_equal (fun r => match r with Ok p => snd p | _ => (least, most) end)) in H; injection H as <- <-;
        rewrite ?One; cases; nra.
    - destruct (relax A c b lower upper) as [e|] eqn:E; [|easy].
      apply (f_equal (fun r => match r with Ok p => snd p | _ => (least, most) end)) in H. injection H as <- <-.
      assert (Along : forall k M, (forall s, IZR (slope_low e) <= s * two b <= IZR (slope_high e) -> k * s <= M) ->
                      (k * curve_value c y + 0) - (k * curve_value c x + 0) <= M * (y - x)).
      { intros k M Slow. assert (At : forall z side, x <= z <= y -> is_side side -> exists s,
          one_sided (fun r => k * curve_value c r + 0) z side (k * s + 0) /\ k * s <= M).
        { intros z side Z Side. destruct
            (relax_true A True _ _ _ _ _ z Bits E ltac:(nra)) as [(_ & [p P] & [q Q]) [_ Slopes _]].
          destruct Side as [-> | ->]; [exists p|exists q];
            (split; [apply one_sided_add; [easy|apply one_sided_const]|apply Slow, Slopes; unfold is_slope; auto]). }
        apply (mean_value_inequality (fun r => k * curve_value c r + 0)); [easy| |].
        - intros z side Z Side. destruct (At z side Z Side) as (s & ? & _). eauto.
        - intros z Z w W. destruct (At z 1 ltac:(lra) (or_introl eq_refl)) as (s & S & ?).
          rewrite (one_sided_unique _ _ _ _ _ (or_introl eq_refl) W S). lra. }
      pose proof (Along (two b) (IZR (slope_high e)) ltac:(intros; lra)).
      pose proof (Along (- two b) (- IZR (slope_low e)) ltac:(intros; lra)). lra.
  Qed.
End Lines.

(** * Twins *)

Section Twins.
  Variables (A : answers) (b : Z) (rows : nat).

  Definition twins (f : nat -> form) : twin := memo rows f.
  Definition is_value (r : nat) : bool := (r =? 0)%nat.

  (** A twin of m symbols gets one more for each of its n entries, which takes the blur. *)
  Definition fresh (m n : nat) (F : twin) : twin := twins (fun r => renamed n (resized n m (F r))).

  (** Numbers between these ends, which are the same for both trajectories. *)
  Definition shared (n : nat) (lower upper : nat -> Z) : twin :=
    twins (fun r => if is_value r then from_ends n lower upper else nothing).

  Definition mapped (n m : nat) (M : affine) (F : twin) : twin :=
    twins (fun r => through b n m M (if is_value r then mbias M else fun _ => 0%Z) (F r)).

  (** With the origins a₀ and b₀ of the values, a b = a₀ b + b₀ a - a₀ b₀ + (a - a₀) (b - b₀). The difference of two
      products is a db + b' da. The kernel rounds [more] terms that are 0. *)
  Definition multiplied (m more : nat) (F G : twin) : twin :=
    let '(p, far_p, q, far_q) := (origin (F O) O, form_reach (F O) O, origin (G O) O, form_reach (G O) O) in
    twins (fun r => if is_value r then blended b m q p (- (p * q)) (far_p * far_q) (Z.of_nat more) (F r) (G r)
                    else blended b m q p 0 (far_p * form_size (G r) O + far_q * form_size (F r) O) (Z.of_nat more) (F r)
                      (G r)).

  (** The activations' values, up to the blur. A difference of two values is a slope times that of the arguments. *)
  Definition bent (n more : nat) (kinds : nat -> activation) (F : twin) : result twin :=
    do lines <- each (fun j => let (c, far) := (origin (F O) j, form_reach (F O) j) in
    line_for A b (kinds j) (c - far) (c + far))
                     (seq 0 n);
    let lines := of_list (Build_fit 0 0 0, (0, 0)%Z) lines in
    Ok (twins (fun r =>
      let Z := F r in
      let line := memo n (fun j =>
        let '(near, (least, most)) := lines j in
        let middle := down (least + most) 1 in
        if is_value r then near else Build_fit middle 0 (up (Z.abs (most - middle) * form_size Z j) b)) in
      moved n (fun _ => 0%Z) (fun j => fit_error (line j) + Z.of_nat more)%Z (on_line b n line Z))).

  Variable factor : R.

  Definition seen (v : view) (x y : R) : R :=
    match v with First => x | Second => y | Gap => factor * (x - y) end * two b.

  (** With the symbols E, of which it uses at most m, the twin holds the first n entries of x and y. *)
  Definition tracks (m n : nat) (F : twin) (E : view -> vector) (x y : vector) : Prop := forall v,
    in_cube (E v) /\ (symbols (F (row_of v)) <= m)%nat
      /\ form_holds n (F (row_of v)) (E v) (fun j => seen v (x j) (y j)).

  Definition extends (m : nat) (E E' : view -> vector) : Prop := forall v, in_cube (E' v) /\ agree m (E v) (E' v).

  Lemma tracks_later m m' n F E E' x y : tracks m n F E x y -> extends m E E' -> (m <= m')%nat -> tracks m' n F E' x y.
  Proof using. intros H X M v. destruct (H v) as (_ & ? & ?), (X v). split; [easy|]. split; [lia|].
    now apply (holds_later n m _ (E v)). Qed.

  Lemma tracks_same m n F E x y x' y' : tracks m n F E x y -> (forall j, (j < n)%nat -> x j = x' j /\ y j = y' j) ->
    tracks m n F E x' y'.
  Proof using.
    intros H Same v. destruct (H v) as (? & ? & Holds). do 2 (split; [easy|]). apply (holds_same _ _ _ _ _ Holds).
    now intros j [-> ->]%Same.
  Qed.

  Lemma extends_itself m m' n F E x y : tracks m n F E x y -> extends m' E E.
  Proof using. intros H v. split; [apply H|easy]. Qed.

  Lemma extends_further m m' E E' E'' : extends m E E' -> extends m' E' E'' -> (m <= m')%nat -> extends m E E''.
  Proof using. intros X Y M v. destruct (X v) as [_ P], (Y v) as [? Q]. split; [easy|]. intros k K.
    rewrite Q, P; easy || lia. Qed.

  Lemma resized_tracks m m' n F E x y : tracks m n F E x y -> tracks m' n (twins (fun r => resized n m' (F r))) E x y.
  Proof using. intros H v. destruct (H v) as (? & _ & ?). do 2 (split; [easy|]). now apply resized_holds. Qed.

  Lemma fresh_tracks m m' n F E x y :
    tracks m' n F E x y -> exists E', extends m E E' /\ tracks (m + n) n (fresh m n F) E' x y.
  Proof using.
    intros H%(resized_tracks _ m). destruct (each_view (fun v eta => in_cube eta /\ agree m (E v) eta /\
      form_holds n (renamed n (resized n m (F (row_of v)))) eta (fun j => seen v (x j) (y j)))) as [E' New].
    { intros v. apply (renamed_holds n (resized n m _)); apply H. }
    exists E'. split; intros v; destruct (New v) as (? & ? & ?); [easy|]. unfold fresh, twins, memo.
    now rewrite renamed_symbols.
  Qed.

  Lemma shared_tracks m n lower upper E x : (forall v, in_cube (E v)) ->
    (forall j, (j < n)%nat -> IZR (lower j) <= x j * two b <= IZR (upper j)) -> tracks m n (shared n lower upper) E x x.
  Proof using.
    intros C H v. split; [easy|]. split; [destruct v; apply Nat.le_0_l|]. destruct v; try now apply from_ends_holds.
    apply exactly_holds. intros. unfold seen. lra.
  Qed.

  Hypothesis Bits : (16 <= b)%Z.

  Lemma mapped_tracks m n k M weights biases F E x y : rounds_rows b n k M weights biases -> tracks m n F E x y ->
    tracks m k (mapped n k M F) E (fun i => wdot (weights i) x + real_value (biases i))
      (fun i => wdot (weights i) y + real_value (biases i)).
  Proof using Bits.
    intros Rounds H v. destruct (H v) as (C & ? & Holds). do 2 (split; [easy|]).
    apply (through_rows b n k M weights biases _ _ _ _ _ ltac:(lia) C Rounds Holds). intros i _. clear.
    destruct v; cbn [row_of is_value Nat.eqb]; unfold seen; induction (weights i) as [|[]]; simpl in *; lra.
  Qed.

  Lemma multiplied_tracks m more F G E x x' y y' :
    tracks m 1 F E (fun _ => x) (fun _ => x') -> tracks m 1 G E (fun _ => y) (fun _ => y') ->
    tracks m 1 (multiplied m more F G) E (fun _ => x * y) (fun _ => x' * y').
  Proof using Bits.
    intros P Q v. split; [apply P|]. split; [now destruct v|].
    assert (Far : forall F x y v, tracks m 1 F E (fun _ => x) (fun _ => y) ->
                  Rabs (seen v x y - IZR (origin (F (row_of v)) O)) <= IZR (form_reach (F (row_of v)) O) /\
                  Rabs (seen v x y) <= IZR (form_size (F (row_of v)) O)).
    { intros ? ? ? w T. destruct (T w) as (C & _ & Holds).
      split; [apply (form_reach_bounds _ _ _ _ O C Holds)|apply (form_size_bounds _ _ _ _ O C Holds)]; auto. }
    destruct (P v) as (C & _ & X), (Q v) as (_ & _ & Y), (Far _ _ _ v P) as [FarX SizeX],
      (Far _ _ _ v Q) as [FarY SizeY].
    destruct v; (eapply blended_holds; [lia|lia|easy|apply X|apply Y|]); cbn [row_of] in
    *; rewrite ?plus_IZR, ?opp_IZR, !mult_IZR.
    1, 2: generalize (abs_mul_le _ _ _ _ FarX FarY); unfold seen; rewrite !abs_le; lra.
    generalize (abs_mul_le _ _ _ _ (proj1 (Far _ _ _ First P)) SizeY)
      (abs_mul_le _ _ _ _ (proj1 (Far _ _ _ Second Q)) SizeX).
    cbn [row_of]. unfold seen. rewrite !abs_le. lra.
  Qed.

  Hypothesis True : true_answers A.

  Lemma bent_tracks m n more kinds F G E x y : bent n more kinds F = Ok G -> tracks m n F E x y ->
    (forall j, (j < n)%nat -> defined_for (kinds j) (x j)) /\
    tracks m n G E (fun j => activated (kinds j) (x j)) (fun j => activated (kinds j) (y j)).
  Proof using Bits True.
    intros H T. step H as lines Lines. assert (B : (0 <= b)%Z) by lia. pose proof (two_pos b B) as Pos.
    apply (f_equal (fun r => match r with Ok g => g | _ => G end)) in H as <-.
    assert (Line : forall j, (j < n)%nat -> exists lower upper,
              line_for A b (kinds j) lower upper = Ok (of_list (Build_fit 0 0 0, (0, 0)%Z) lines j) /\
              IZR lower <= x j * two b <= IZR upper /\ IZR lower <= y j * two b <= IZR upper).
    { intros j J. apply (Evaluation.each_nth _ _ _ (Build_fit 0 0 0, (0, 0)%Z) j) in Lines.
      rewrite (proj2 (Nat.ltb_lt _ _) J) in Lines. do 2 eexists. split; [apply Lines|].
      destruct (T First) as (C & _ & X), (T Second) as (C' & _ & Y).
      generalize (form_reach_bounds _ _ _ _ j C X J) (form_reach_bounds _ _ _ _ j C' Y J). cbn [row_of]. unfold seen.
      rewrite minus_IZR, plus_IZR, !abs_le. lra. }
    split.
    { intros j (lower & upper & L & X & _)%Line. destruct (of_list _ lines j) as [l []].
      now apply (line_for_near _ _ _ _ _ _ _ _ True Bits L). }
    intros v. destruct (T v) as (C & ? & Holds). do 2 (split; [easy|]).
    eapply moved_holds; [apply (on_line_holds b _ B C), Holds|]. intros j J.
    pose proof (form_size_bounds _ _ _ _ j C Holds J) as Size.
    destruct (Line j J) as (lower & upper & L & X & Y). unfold memo. destruct (of_list _ lines j) as [l [least most]].
    rewrite plus_IZR, <- INR_IZR_INZ, Rminus_0_r. pose proof (pos_INR more). cbv beta in Size.
    pose proof (proj2 (line_for_near _ _ _ _ _ _ _ _ True Bits L _ X)) as NearX.
    pose proof (proj2 (line_for_near _ _ _ _ _ _ _ _ True Bits L _ Y)) as NearY.
    assert (Value : forall l z, fit_value b l (z * two b) = IZR (fit_slope l) * z + IZR (fit_offset l))
      by (intros; unfold fit_value; field; lra).
    destruct v; cbn [row_of is_value Nat.eqb] in *; unfold seen in *; rewrite Value;
      [unfold near_fit in *; rewrite abs_le in *; lra..|]. clear NearX NearY Value.
      cbn [fit_slope fit_offset fit_error].
    set (middle := down _ 1). set (gap :=
      (activated (kinds j) (x j) - activated (kinds j) (y j)) * two b - IZR middle * (x j - y j)).
    assert (Gap : Rabs gap <= Rabs (IZR (most - middle)) * Rabs (x j - y j)).
    { eapply Rle_trans; [|apply Rmult_le_compat_r, Rle_abs; apply Rabs_pos].
      pose proof (down_le (least + most) 1 ltac:(easy)) as Down.
      change (two 1) with 2 in Down. fold middle in Down. rewrite plus_IZR in Down. rewrite minus_IZR, abs_le.
      unfold gap.
      pose proof (line_for_slopes _ _ _ _ _ _ _ _ True Bits L _ _ X Y) as Up.
      pose proof (line_for_slopes _ _ _ _ _ _ _ _ True Bits L _ _ Y X) as Fall. clearbody middle. clear - Down Up Fall.
      unfold Rabs. destruct Rcase_abs; [specialize (Up ltac:(lra))|specialize (Fall ltac:(lra))]; split; nra. }
    replace (_ * two b - _) with (factor * gap) by (unfold gap; lra). set (error := (_ * _)%Z).
    pose proof (up_ge error b B) as Up. unfold error in Up at 1. rewrite mult_IZR, abs_IZR in Up.
    rewrite !Rabs_mult, (Rabs_pos_eq (two b)) in * by lra. apply (Rmult_le_compat_l (Rabs factor * two b)) in Gap;
      [|pose proof (Rabs_pos factor); nra].
    apply (Rmult_le_compat_l _ _ _ (Rabs_pos (IZR (most - middle)))) in Size.
    enough (Rabs factor * Rabs gap <= IZR (up error b)) by lra. apply Rmult_le_reg_r with (two b); lra.
  Qed.
End Twins.
