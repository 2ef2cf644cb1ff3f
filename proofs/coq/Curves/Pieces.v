(** A curve in last places, and how far it strays from its chord on a piece. *)

From Lip Require Export Curves.Slopes.

Definition bounds := (Z * Z)%type.
Definition in_bounds (r : bounds) (v : R) : Prop := IZR (fst r) <= v <= IZR (snd r).
Definition joined (r s : bounds) : bounds := (Z.min (fst r) (fst s), Z.max (snd r) (snd s)).

Lemma in_joined r s v : in_bounds r v \/ in_bounds s v -> in_bounds (joined r s) v.
Proof. unfold in_bounds. simpl. rewrite min_IZR, max_IZR. cases; lra. Qed.

(** From the precision [bits + more] to [bits]. *)
Definition outward (more : Z) (A : span) : option bounds :=
  match coarser more A with Between a b => Some (a, b) | Anything => None end.

Lemma outward_true bits more A x r : (0 <= bits)%Z -> (0 <= more)%Z -> outward more A = Some r ->
  spans (bits + more) A x -> in_bounds r (x * two bits).
Proof.
  intros B M E H%(coarser_spans bits B more _ _ M). unfold outward in E. destruct (coarser more A); [|easy].
  now injection E as <-.
Qed.

Notation "'with_some' x <- o ; k" := (match o with Some x => k | None => None end)
  (at level 200, x pattern, o at level 100, k at level 200).

Section Pieces.
  Variables (c : curve) (bits : Z).
  Hypotheses (Supported : supported c = true) (Bits : (0 <= bits)%Z).
  Let U := two_pos bits Bits.

  (** z and v are in last places. *)
  Definition reaches (k : nat) (z v : R) : Prop := attains c k (z / two bits) (v / two bits).

  Definition defined_on (l u : Z) : Prop := forall z, IZR l <= z <= IZR u -> defined_at c (z / two bits).

  Lemma scale_back z : z / two bits * two bits = z.
  Proof. field. lra. Qed.

  Lemma scale_forth x : x * two bits / two bits = x.
  Proof. field. lra. Qed.

  Lemma unscaled l u z : l / two bits <= z <= u / two bits <-> l <= z * two bits <= u.
  Proof. generalize (scale_back l) (scale_back u). split; nra. Qed.

  Lemma allowed_on l u : allowed c l u = true -> defined_on l u.
  Proof. intros A z Z. apply (allowed_defined c l u _ (two bits)); now rewrite ?scale_back. Qed.

  Lemma reaches_value z v : defined_at c (z / two bits) -> reaches 0 z v -> v = curve_value c (z / two bits) * two bits.
  Proof. intros D <-%attains_value; now rewrite ?scale_back. Qed.

  Lemma value_reached x : defined_at c x -> reaches 0 (x * two bits) (curve_value c x * two bits).
  Proof. intros. unfold reaches. rewrite !scale_forth. now apply attains_value. Qed.

  Lemma slope_reached x s : defined_at c x -> is_slope c x s -> reaches 1 (x * two bits) (s * two bits).
  Proof. intros. unfold reaches. rewrite !scale_forth. now apply slope_attained. Qed.

  (** A function stays within (steepest - flattest) * width / 4 of its chord. *)
  Definition sag (slopes : bounds) (width : Z) : Z := up ((snd slopes - fst slopes) * width) (bits + 2).

  Lemma within_sag l u slopes width t vl vu v : (0 <= u - l <= width)%Z -> defined_on l u -> 0 <= t <= 1 ->
    (forall z s, IZR l <= z <= IZR u -> reaches 1 z s -> in_bounds slopes s) ->
    reaches 0 (IZR l) vl -> reaches 0 (IZR u) vu -> reaches 0 (mix t (IZR l) (IZR u)) v ->
    Rabs (v - mix t vl vu) <= IZR (sag slopes width).
  Proof.
    intros [W%IZR_le W'%IZR_le] D T Slopes. rewrite minus_IZR in *. set (z := mix t (IZR l) (IZR u)).
    assert (Z : IZR l <= z <= IZR u) by (unfold z, mix; nra).
    intros ->%reaches_value ->%reaches_value ->%reaches_value; try (apply D; lra).
    set (f y := curve_value c (y / two bits) * two bits). fold (f z) (f (IZR l)) (f (IZR u)).
    set (m := IZR (fst slopes) / two bits). set (M := IZR (snd slopes) / two bits).
    assert (G : forall x y, IZR l <= x <= y -> y <= IZR u -> m * (y - x) <= f y - f x <= M * (y - x)).
    { intros x y X Y.
      assert (C : forall side n, (forall s, m <= s <= M -> side * n <= side * s) ->
        side * (n * (y / two bits - x / two bits)) * two bits <=
        side * (curve_value c (y / two bits) - curve_value c (x / two bits)) * two bits).
      { intros side n N.
        apply Rmult_le_compat_r, chord_slope; [lra|easy|generalize (scale_back x) (scale_back y); nra|].
        intros w Between%unscaled. rewrite <- (scale_forth w). split; [apply D; lra|]. intros s A.
        apply N, unscaled, (Slopes (w * two bits)); [lra|]. unfold reaches. now rewrite (scale_forth s). }
      generalize (C 1 m ltac:(intros; lra)) (C (-1) M ltac:(intros; lra)). unfold f.
      replace (y - x) with ((y / two bits - x / two bits) * two bits) by (field; lra). lra. }
    assert (m <= M).
    { destruct (attains_some c 1 (z / two bits)) as [s A]. rewrite <- (scale_forth s) in A.
      apply (Slopes z _ Z), unscaled in A. unfold m, M. lra. }
    assert (Sag : (M - m) * (IZR u - IZR l) <= 4 * IZR (sag slopes width)).
    { pose proof (up_ge ((snd slopes - fst slopes) * width) (bits + 2) ltac:(lia)) as Up. fold (sag slopes width) in Up.
      rewrite two_plus, mult_IZR, minus_IZR, <- (scale_back (IZR (fst _))), <- (scale_back (IZR (snd _))) in Up by easy.
      fold m M in Up. change (two 2) with 4 in Up. assert ((M - m) * IZR width <= 4 * IZR (sag slopes width)); nra. }
    destruct (G (IZR l) z), (G z (IZR u)); try lra. clearbody f m M. clear G Slopes D.
    assert (0 <= (M - m) * (IZR u - IZR l) * Rsqr (2 * t - 1)) by (apply Rmult_le_pos; [nra|apply Rle_0_sqr]).
    set (a := f z - f (IZR l)) in *. set (b := f (IZR u) - f z) in *.
    replace (_ - mix _ _ _) with ((1 - t) * a - t * b) by (unfold a, b, mix; ring). clearbody a b.
    assert (Scale : forall k x y, 0 <= k -> x <= y -> k * x <= k * y) by (intros; nra).
    apply (Scale (1 - t)) in H0, H1; try lra. apply (Scale t) in H2, H3; try lra. apply abs_le.
    unfold z, mix, Rsqr in *. lra.
  Qed.

  (** Away from the kinks, the next derivative but one bounds the distance from the chord. *)
  Lemma within_bend k l u bend t vl vu v : (k < 2)%nat -> (l <= u)%Z -> defined_on l u -> 0 <= t <= 1 ->
    (forall n, In n (kinks c) -> Z.shiftl n bits < l \/ u < Z.shiftl n bits)%Z ->
    (forall z, IZR l <= z <= IZR u -> exists w, attains c (S (S k)) (z / two bits) w /\
       Rabs w * (IZR (u - l) * IZR (u - l)) <= 8 * bend * two bits) ->
    reaches k (IZR l) vl -> reaches k (IZR u) vu -> reaches k (mix t (IZR l) (IZR u)) v ->
    Rabs (v - mix t vl vu) <= bend.
  Proof.
    intros K L%IZR_le D T Kinks Bend. rewrite minus_IZR in Bend. unfold reaches.
    replace (mix t (IZR l) (IZR u) / _) with (mix t (IZR l / two bits) (IZR u / two bits)) by (unfold mix; lra).
    pose proof (unscaled (IZR l) (IZR u)) as In. generalize (scale_back (IZR l)) (scale_back (IZR u)).
    set (x := IZR l / _) in *. set (y := IZR u / _) in *. intros X Y. assert (Less : x <= y) by nra.
    assert (Away : forall n, List.In n (kinks c) -> IZR n < x \/ y < IZR n).
    { intros n [N%IZR_lt|N%IZR_lt]%Kinks; rewrite shiftl_real in N by easy; [left|right]; nra. }
    destruct (one_branch c x y Less) as (b & I & Ox & Oy); [intros n ?%Away; lra|]. set (e := branch_formula b).
    assert (Only : forall j z w, x <= z <= y -> attains c j z w -> w = derivative j e z).
    { intros j z w Z (b' & I' & O' & ->). destruct (branches_apart c b b' z) as [<-|E]; eauto using branch_convex.
      destruct (end_is_kink c b z I E) as (n & ?%Away & ?). lra. }
    intros El%Only Eu%Only E%Only; try (unfold mix; nra).
    replace (v - _) with ((v / two bits - mix t (vl / two bits) (vu / two bits)) * two bits) by (unfold mix; field;
      lra).
    rewrite El, Eu, E. clear El Eu E. destruct Less as [Less|Same].
    - replace bend with (8 * bend / two bits / ((y - x) * (y - x)) * ((y - x) * (y - x)) / 8 * two bits) by (field;
        lra).
      apply abs_mul_le; [|cases; lra]. apply (near_chord _ (derivative (S k) e)); [|lra|easy].
      exists (derivative (S (S k)) e). intros z Z. assert (analytic e z).
      { apply (branch_agrees c); eauto using branch_convex. rewrite <- (scale_forth z). now apply D, In. }
      do 2 (split; [apply derivative_derives; [lia|easy]|]).
      destruct (Bend (z * two bits)) as (w & A & B); [now apply In|].
      rewrite scale_forth in A. rewrite <- (Only _ _ _ Z A).
      apply (Rmult_le_reg_r ((IZR u - IZR l) * (IZR u - IZR l))); [apply Rmult_lt_0_compat; nra|].
      apply (Rle_trans _ _ _ B). right. rewrite <- X, <- Y. field. lra.
    - destruct (Bend (IZR l)) as (w & _ & B); [lra|]. rewrite <- X, <- Y, Same in *.
      replace (mix t y y) with y by (unfold mix; ring). apply abs_le. unfold mix. nra.
  Qed.
End Pieces.
