(** The square needs no table: on a piece of width w, it lies between its chord and w^2 / 4 below. *)

From Lip Require Export Curves.Graphs.

Section Parabola.
  Local Open Scope Z_scope.
  Variable bits : Z.

  Definition parabola (n : nat) (l u : Z) : option (polyline * bounds) :=
    let (l, u) := or_one bits l u in
    let z := memo (S (S n)) (even_cuts n l u) in let step := div_up (u - l) (Z.of_nat (S n)) in
    let (nearest, farthest) := (Z.max 0 (Z.max l (- u)), Z.max u (- l)) in let sag := up (step * step) (bits + 3) in
    if Z.shiftl 1 (bits + 500) <=? farthest then None else
    Some ({| last_piece := n; cut := z; height := memo (S (S n)) (fun k => down (z k * z k) bits - sag); leeway :=
      sag + 1;
             extent := (down (nearest * nearest) bits, up (farthest * farthest) bits) |}, (2 * l, 2 * u)).

  Definition with_doubled (E : polyline * bounds) : polyline * polyline :=
    let L := fst E in
    (L, {| last_piece := last_piece L; cut := cut L; height := fun k => 2 * cut L k; leeway := 0; extent := snd E |}).

  (** z^2 = (l + u) z - l u - (z - l) (u - z) *)
  Definition parabola_lines (l u : Z) : fit * fit :=
    let sag := up ((u - l) * (u - l)) (bits + 3) in
    ({| fit_slope := l + u; fit_offset := down (- l * u) bits - sag; fit_error := sag + 1 |},
     {| fit_slope := Z.shiftl 2 bits; fit_offset := 0; fit_error := 0 |}).
End Parabola.

Lemma square_slope x s : is_slope Square x s -> s = 2 * x.
Proof. intros (b & [<-|[]] & _ & ->)%slope_attained; [jets; lra|easy..]. Qed.

Section True.
  Variable bits : Z.
  Hypothesis Bits : (0 <= bits)%Z.
  Let U := two_pos bits Bits.

  Lemma parabola_sags l u z w : l <= z <= u -> u - l <= IZR w ->
    0 <= (z - l) * (u - z) <= 2 * IZR (up (w * w) (bits + 3)) * two bits.
  Proof.
    intros Z W. pose proof (up_ge (w * w) (bits + 3) ltac:(lia)) as Up. rewrite mult_IZR, two_plus in Up by easy.
    change (two 3) with 8 in Up. pose proof (Rle_0_sqr (2 * z - l - u)). unfold Rsqr in *.
    assert ((u - l) * (u - l) <= IZR w * IZR w) by nra. split; [nra|lra].
  Qed.

  Lemma parabola_true n l u E x : parabola bits n l u = Some E -> IZR l <= x * two bits <= IZR u ->
    true_enclosure Square bits E x /\ true_polylines Square bits (with_doubled E) x.
  Proof.
    intros H X. destruct (or_one_filled bits _ _ _ X) as [Same L]. unfold parabola, memo in H. rewrite Same in H.
    destruct (_ <=? _)%Z; [easy|]. cbv zeta in H. set (z := even_cuts n l u) in *. injection H as H.
    destruct (some_piece n z (x * two bits)) as (k & t & P); [unfold z; now destruct (even_cuts_ends n l u) as [->
      ->]|].
    assert (Slopes : forall s, is_slope Square x s -> in_bounds (snd E) (s * two bits)).
    { intros s ->%square_slope. replace (snd E) with (2 * l, 2 * u)%Z by now subst E.
      split; cbn [fst snd]; rewrite mult_IZR; lra. }
    assert (near_polyline (fst E) (x * two bits) (x * x * two bits)); [|split; [now split|split; [easy|]]].
    2: { intros s S. split; [|now apply Slopes]. exists k, t. split; [now subst E|].
    cbn [with_doubled snd height leeway].
         replace (cut (fst E)) with z by now subst E. rewrite (square_slope _ _ S), !mult_IZR, Rmult_assoc.
         destruct P as (_ & _ & ->). unfold mix. apply abs_le. lra. }
    subst E. clear Slopes. split.
    - exists k, t. split; [easy|]. destruct P as (K & T & E). cbn [fst height leeway].
      destruct (even_cuts_piece n l u k L K) as (_ & _ & W%IZR_le & W'%IZR_le). fold z in W, W'.
      rewrite minus_IZR in W, W'.
      pose proof (parabola_sags (IZR (z k)) (IZR (z (S k))) (x * two bits) _ ltac:(rewrite E; unfold mix; nra) W')
        as Sag.
      generalize (floor_loss bits Bits (z k * z k)) (floor_loss bits Bits (z (S k) * z (S k))).
      rewrite !minus_IZR, plus_IZR, !mult_IZR. intros A B. set (d := _ - mix _ _ _). simpl Z.of_nat in Sag.
      set (sag := IZR (up _ _)) in *.
      set (a := _ - _) in A. set (b := _ - _) in B.
      assert (0 <= mix t a b <= two bits) by (clear - T A B; unfold mix; nra).
      assert (d * two bits = mix t a b + sag * two bits - (x * two bits - IZR (z k)) * (IZR (z (S k)) - x * two bits)).
      { replace (d * _) with (x * two bits * (x * two bits) - (x * x * two bits - d) * two bits) at 1 by ring.
        replace (x * x * two bits - d) with (mix t (IZR (down (z k * z k) bits) - sag)
          (IZR (down (z (S k) * z (S k)) bits) - sag)) by (unfold d; ring).
        rewrite E. unfold a, b, mix. ring. }
      apply abs_le. split; apply (Rmult_le_reg_r _ _ _ U); lra.
    - set (near := Z.max 0 _). set (far := Z.max u _).
      generalize (down_le (near * near) bits Bits) (up_ge (far * far) bits Bits).
      assert (0 <= IZR near <= Rabs (x * two bits) /\ Rabs (x * two bits) <= IZR far) as [N F]
        by (unfold near, far; autorewrite with real; cases; lra).
      assert (IZR near * IZR near <= x * two bits * (x * two bits) <= IZR far * IZR far) by (clear - N F; cases; nra).
      rewrite !mult_IZR. split; apply (Rmult_le_reg_r _ _ _ U); cbn [fst snd extent]; lra.
  Qed.

  Lemma parabola_lines_true l u x : IZR l <= x * two bits <= IZR u ->
    near_fit bits (fst (parabola_lines bits l u)) x (x * x) /\ near_fit bits (snd (parabola_lines bits l u)) x (2 * x).
  Proof.
    intros X. pose proof (parabola_sags _ _ _ (u - l) X ltac:(rewrite minus_IZR; lra)).
    pose proof (floor_loss bits Bits (- l * u)). unfold near_fit.
    cbn [parabola_lines fst snd fit_slope fit_offset fit_error].
    autorewrite with real in *. rewrite !abs_le. split; [split; apply (Rmult_le_reg_r _ _ _ U)|]; lra.
  Qed.
End True.
