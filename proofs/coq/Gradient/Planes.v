(** Planes above ±h = ±slope · g, in g and in the unit's pre-activation z: `_planes` of coupled.py. *)

From Lip Require Export Base.Answers Gradient.Chords.

(** h and -h are at most the sum of a line in v, which is g less its noise, and a line in z. *)
Record planes := { on_v : chords; on_z : chords; uses_z : bool }.

Section Planes.
  Local Open Scope Z_scope.
  Variables (bits : Z) (n : nat) (slopes zs g rest : span) (hulls : nat -> option polygon).

  (** c · slope is at most the line (tilt, intercept) in z, with twice the bits. *)
  Definition slope_line (hull : polygon) (c : Z) : Z * Z :=
    let (sign, tilt) := if 0 <? c then (1, slope_above hull) else (-1, - slope_below hull) in
    (Z.abs c * tilt, Z.abs c * up (polygon_peak hull (Z.shiftl sign bits) tilt) bits).

  (** Above sign · h, with these coefficients of g and of the slope. A unit with no hull takes none of the slope. *)
  Definition plane (sign : Z) (on_g on_s : nat -> Z) : line * line :=
    let on_s i := if hulls i then on_s i else 0 in
    let lines := memo n (fun i => match hulls i with Some hull => slope_line hull (on_s i) | None => (0, 0) end) in
    let constant i :=
      let at_end e := largest_product slopes i (sign * e - on_s i) - on_g i * e in
      Z.max (at_end (bottom g i)) (at_end (top g i)) + largest_product rest i (on_g i) + snd (lines i)
      + if fst (lines i) =? 0 then 0 else extreme zs i in
    ({| tilt := memo n on_g; lift := memo n (fun i => up (constant i) bits) |},
     {| tilt := memo n (fun i => down (fst (lines i)) bits); lift _ := 0 |}).

  Definition planes_of (above below on_s : nat -> Z) : planes :=
    let (top, bottom) := (plane 1 above on_s, plane (-1) below (fun i => - on_s i)) in
    {| on_v := Build_chords (fst top) (fst bottom) (reach_of n g rest);
       on_z := Build_chords (snd top) (snd bottom) (zsum n (extreme zs));
       uses_z := some n (fun i => negb ((tilt (snd top) i =? 0) && (tilt (snd bottom) i =? 0))) |}.

  (** Any planes are sound: those with the chords' slopes, and those that are level with h at the centre. *)
  Definition chosen_planes (centred : bool) : planes :=
    let middle S i := down (bottom S i + top S i) 1 in
    if centred then planes_of (middle slopes) (fun i => - middle slopes i) (middle g)
    else let C := chords_of bits n slopes g rest in
         planes_of (tilt (over C)) (tilt (under C)) (fun i => Z.min (Z.max (bottom g i) 0) (top g i)).

  Definition z_form (F : planes) (w : nat -> Z) : option (nat -> Z) :=
    if uses_z F then Some (tilted bits n (on_z F) w) else None.

  Definition planes_constant (F : planes) (w : nat -> Z) : Z :=
    lifted n (on_v F) w + if uses_z F then lifted n (on_z F) w else 0.
End Planes.

(** A form that may be absent, and then costs no rounding. *)
Definition perhaps (n : nat) (form : option (nat -> Z)) (v : vector) : R :=
  match form with Some c => applied n c v | None => 0 end.

Section Sound.
  Variables (bits : Z) (n : nat) (slopes zs g rest : span) (hulls : nat -> option polygon) (s x v z : vector).
  Local Notation u := (two bits).
  Hypotheses (Bits : (0 <= bits)%Z) (Slopes : inside n slopes (fun i => s i * u)) (Zs : inside n zs z).
  Hypotheses (G : inside n g x) (Rest : inside n rest (fun i => x i - v i)).
  Hypothesis Hulls : forall i hull, (i < n)%nat -> hulls i = Some hull -> in_polygon hull (z i) (s i * u).
  Let Positive := two_pos _ Bits.

  Lemma slope_line_above hull c y slope : in_polygon hull y slope ->
    IZR c * slope * u <= IZR (fst (slope_line bits hull c)) * y + IZR (snd (slope_line bits hull c)) * u.
  Proof.
    intros In. assert (Line : forall sign m,
      IZR sign * u * slope - IZR m * y <= IZR (up (polygon_peak hull (Z.shiftl sign bits) m) bits) * u).
    { intros. eapply Rle_trans; [|now apply up_ge]. rewrite <- shiftl_real by easy. now apply polygon_peak_bounds. }
    unfold slope_line. destruct (Z.ltb_spec 0 c) as [?%IZR_lt|?%IZR_le]; cbn [fst snd]; rewrite !mult_IZR, abs_IZR.
    - rewrite Rabs_pos_eq by lra. specialize (Line 1%Z (slope_above hull)). nra.
    - rewrite Rabs_left1 by easy. specialize (Line (-1)%Z (- slope_below hull)%Z). nra.
  Qed.

  Lemma plane_above sign on_g on_s i : (i < n)%nat -> let F := plane bits n slopes zs g rest hulls sign on_g on_s in
    IZR sign * (s i * x i) * u <= height bits (fst F) v i + height bits (snd F) z i.
  Proof.
    intros I. unfold plane, height, memo. cbn [fst snd tilt lift]. set (c := if hulls i then on_s i else 0%Z).
    set (line := match hulls i with Some _ => _ | None => (0, 0)%Z end).
    assert (Line : IZR c * (s i * u) * u <= IZR (fst line) * z i + IZR (snd line) * u).
    { unfold line. destruct (hulls i) eqn:E; [now apply slope_line_above, Hulls|unfold c; simpl; lra]. }
    set (lost := if (fst line =? 0)%Z then _ else _).
    assert (Lost : IZR (fst line) * z i <= (IZR (down (fst line) bits) * z i + IZR lost) * u).
    { unfold lost. destruct (Z.eqb_spec (fst line) 0) as [->|_]; [unfold down; rewrite Z.shiftr_0_l; lra|].
      assert (Rabs (IZR (fst line) - IZR (down (fst line) bits) * u) <= u) as Near
        by (pose proof (down_near _ Bits (fst line)); apply abs_le; lra).
      pose proof (abs_mul_le _ _ _ _ Near (extreme_bounds _ _ _ i Zs I)) as ?%abs_le. lra. }
    assert (Slope : IZR c * (s i * u) <= IZR (down (fst line) bits) * z i + IZR lost + IZR (snd line))
      by (apply Rmult_le_reg_r with u; lra).
    clear Line Lost. match goal with |- context [up ?e bits] => pose proof (up_ge e _ Bits) as Up end.
    autorewrite with real in Up. pose proof (product_bounds _ _ _ i (on_g i) Rest I) as Noise.
    pose proof (fun e => product_bounds _ _ _ i (sign * e - c) Slopes I) as Corner. cbv beta in Noise, Corner.
    generalize (Corner (bottom g i)) (Corner (top g i))
      (linear_at_ends (IZR sign * (s i * u) - IZR (on_g i)) _ _ _ (G i I)).
    rewrite !minus_IZR, !mult_IZR. revert Up. clear - Slope Noise. cases; lra.
  Qed.

  Theorem planes_substitute centred w : let F := chosen_planes bits n slopes zs g rest hulls centred in
    applied n w (fun i => s i * x i)
    <= applied n (tilted bits n (on_v F) w) v + perhaps n (z_form bits n F w) z + IZR (planes_constant n F w).
  Proof.
    intros F. assert (exists a b c, F = planes_of bits n slopes zs g rest hulls a b c) as (a & b & c & E)
      by (destruct centred; do 3 eexists; reflexivity).
    assert (Split : applied n w (fun i => s i * x i) * u <= heights bits n (on_v F) w v + heights bits n (on_z F) w z).
    { unfold applied, heights. one_sum. apply sum_le. intros i I. rewrite E. unfold side, planes_of.
      cbn [on_v on_z over under].
      generalize (plane_above 1 a c i I) (plane_above (-1) b (fun i => - c i)%Z i I). cbv zeta.
      destruct (Z.ltb_spec 0 (w i)) as [?%IZR_lt|?%IZR_le]; [rewrite Rabs_pos_eq by lra|rewrite Rabs_left1 by easy];
        nra. }
    pose proof (heights_bound _ Bits n (on_v F) w v ltac:(rewrite E; now apply (reach_bounds _ _ _ x))) as V.
    pose proof (heights_bound _ Bits n (on_z F) w z ltac:(rewrite E; now apply mass_bounds)) as Z.
    apply Rmult_le_reg_r with u; [easy|]. unfold z_form, planes_constant. rewrite plus_IZR.
    destruct (uses_z F) eqn:Uses; cbn [perhaps]; [lra|]. enough (heights bits n (on_z F) w z = 0) by lra.
    apply sum_zero. intros i I. rewrite E in *. apply some_false with (i := i) in Uses; [|easy].
    apply negb_false_iff, andb_prop in Uses as [A%Z.eqb_eq B%Z.eqb_eq]. unfold height, side, planes_of.
    cbn [on_z over under]. destruct (0 <? w i)%Z; rewrite ?A, ?B; simpl; lra.
  Qed.
End Sound.
