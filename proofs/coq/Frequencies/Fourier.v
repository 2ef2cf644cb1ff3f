(** Stencils, and the Fourier transform that turns one into a block per frequency.

    A complex vector is a pair of real ones. *)

From Lip Require Export Frequencies.Torus.

(** * Sums of roots of unity *)

Lemma cos_turns a m : cos (a + 2 * PI * IZR m) = cos a.
Proof.
  assert (S : sin (IZR m * PI) = 0) by (apply sin_eq_0_1; eauto).
  replace (2 * PI * IZR m) with (2 * (IZR m * PI)) by lra. rewrite cos_plus, cos_2a_sin, sin_2a, S. lra.
Qed.

Lemma sin_turns a m : sin (a + 2 * PI * IZR m) = sin a.
Proof. rewrite <- !cos_shift, <- (cos_turns _ m). f_equal. lra. Qed.

Lemma roots_sum n z phase : (0 < n)%Z ->
  \sum_(k <- counting n) cos (phase + 2 * PI * (IZR k * IZR z / IZR n))
  = if (z mod n =? 0)%Z then IZR n * cos phase else 0.
Proof.
  intros N. pose proof (IZR_lt _ _ N) as Pos. pose proof PI_RGT_0. unfold counting. rewrite sum_of_map.
  assert (Count : INR (Z.to_nat n) = IZR n) by (rewrite INR_IZR_INZ; f_equal; lia).
  destruct (Z.eqb_spec (z mod n) 0) as [[m ->]%Z.mod_divide|Off]; [|lia|].
  - rewrite (sum_of_eq _ (fun _ => cos phase)), sum_of_const, seq_length, Count; [easy|]. intros k _.
    rewrite <- (cos_turns phase (Z.of_nat k * m)), !mult_IZR. f_equal. field. lra.
  - set (a := PI * IZR z / IZR n). apply Rmult_eq_reg_l with (2 * sin a).
    + assert (Telescope : forall m, 2 * sin a * (\sum_(k < m) cos (phase + 2 * PI * (IZR (Z.of_nat k) * IZR z / IZR n)))
                                    = sin (phase + 2 * a * INR m - a) - sin (phase - a)).
      { intros m. rewrite sum_of_seq. induction m; [simpl; rewrite Rmult_0_r, Rmult_0_r, Rplus_0_r; lra|].
        cbn [sum]. rewrite Rmult_plus_distr_l, IHm, S_INR, <- INR_IZR_INZ. set (b := phase + 2 * a * INR m).
        replace (phase + 2 * PI * _) with b by (unfold b, a; lra).
        replace (phase + _ - a) with (b + a) by (unfold b; lra). rewrite (sin_plus b), (sin_minus b). lra. }
      rewrite Telescope, Count, <- (sin_turns (phase - a) z).
      replace (phase + _ - a) with (phase - a + 2 * PI * IZR z) by (unfold a; field; lra). lra.
    + intros E. destruct (sin_eq_0_0 a) as [m M]; [lra|]. apply Off. replace z with (m * n)%Z; [apply Z.mod_mul; lia|].
      apply eq_IZR. rewrite mult_IZR. replace (IZR m) with (a / PI) by (rewrite M; field; lra). unfold a. field. lra.
Qed.

Section Characters.
  Variable T : torus.

  Definition angle (k x : cell) : R :=
    2 * PI * (IZR (x1 k) * IZR (x1 x) / IZR (x1 T)) + 2 * PI * (IZR (x2 k) * IZR (x2 x) / IZR (x2 T))
    + 2 * PI * (IZR (x3 k) * IZR (x3 x) / IZR (x3 T)).

  Lemma angle_swap k x : angle k x = angle x k.
  Proof. unfold angle. lra. Qed.

  Lemma angle_add k x y : angle k (x + y) = angle k x + angle k y.
  Proof. unfold angle. coordinates. rewrite !plus_IZR. lra. Qed.

  Lemma angle_sub k x y : angle k (x - y) = angle k x - angle k y.
  Proof. unfold angle. coordinates. rewrite !minus_IZR. lra. Qed.

  Lemma angle_opp k x : angle k (- x) = - angle k x.
  Proof. unfold angle. coordinates. rewrite !minus_IZR. lra. Qed.

  Lemma angle_wrap k x : exists m, angle (wrap T k) x = angle k x + 2 * PI * IZR m.
  Proof.
    destruct (wrap_turns T k) as [m ->]. exists (x1 m * x1 x + x2 m * x2 x + x3 m * x3 x)%Z.
    unfold angle, sides. coordinates. autorewrite with real. field. repeat split; now apply not_0_IZR.
  Qed.

  Lemma orthogonality x : \sum_(k <- cells T) cos (angle k x) = IZR (volume T) * delta T x.
  Proof.
    assert (Axis : forall n z c phase,
      \sum_(k <- counting (Zpos n)) c * cos (phase + 2 * PI * (IZR k * IZR z / IZR (Zpos n)))
                   = c * (if (z mod Zpos n =? 0)%Z then IZR (Zpos n) else 0) * cos phase).
    { intros. rewrite sum_of_scale, roots_sum by easy. destruct Z.eqb; lra. }
    transitivity (\sum_(k <- cells T) 1 * cos (angle k x)); [termwise k _; lra|].
    rewrite sum_cells. unfold angle, volume, delta, vanishes, same, wrap, sides. coordinates.
    do 2 setoid_rewrite Axis. setoid_rewrite <- (Rplus_0_l (2 * PI * _)) at 1. rewrite Axis, cos_0, !mult_IZR.
    destruct (_ =? _)%Z; destruct (x2 x mod _ =? _)%Z, (x1 x mod _ =? _)%Z; cbn [andb]; lra.
  Qed.

  Definition cosine_part (f : cell -> R) (k : cell) : R := \sum_(x <- cells T) f x * cos (angle k x).
  Definition sine_part (f : cell -> R) (k : cell) : R := \sum_(x <- cells T) f x * sin (angle k x).

  Lemma parseval f g o : periodic T g ->
    IZR (volume T) * (\sum_(x <- cells T) f x * g (x + o)%cell)
    = \sum_(k <- cells T) ((cosine_part f k * cosine_part g k + sine_part f k * sine_part g k) * cos (angle k o)
                           + (cosine_part f k * sine_part g k - sine_part f k * cosine_part g k) * sin (angle k o)).
  Proof.
    intros P. transitivity (\sum_(k <- cells T) \sum_(x <- cells T) \sum_(y <- cells T) f x * g y
      * cos (angle k (y - (x + o)))).
    - rewrite sum_of_swap. termwise x _. rewrite sum_of_swap, <- (sum_delta T g (x + o) P). termwise y _.
      rewrite sum_of_scale, orthogonality. lra.
    - termwise k _. remember (cosine_part g k) as c eqn:C. remember (sine_part g k) as s eqn:S.
      unfold cosine_part, sine_part. termwise x _. subst. unfold cosine_part, sine_part. termwise y _.
      rewrite angle_sub, angle_add, cos_minus, cos_plus, sin_plus. lra.
  Qed.
End Characters.

(** * Stencils *)

(** A tap (o, M) stands for the entry M a b in the row (x, a) and the column (x + o, b), for every cell x. *)
Definition stencil := list (cell * matrix).

(** A number for each cell and channel. *)
Definition image := cell -> vector.

Definition stencil_form (T : torus) (h w : nat) (s : stencil) (u v : image) : R :=
  \sum_(t <- s) \sum_(x <- cells T) between h w (snd t) (u x) (v (x + fst t)%cell).

Record complex := { re : vector; im : vector }.

Definition squared (n : nat) (p : complex) : R := \sum_(a < n) (re p a * re p a + im p a * im p a).

(** The real part of p* M q, with M turned by the angle. *)
Definition turned (h w : nat) (m : matrix) (angle : R) (p q : complex) : R :=
  \sum_(a < h) \sum_(b < w) IZR (m a b) * ((re p a * re q b + im p a * im q b) * cos angle
                                           + (re p a * im q b - im p a * re q b) * sin angle).

(** The stencil's block, at the frequency that turns each offset by this angle. *)
Definition block_form (h w : nat) (s : stencil) (angle : cell -> R) (p q : complex) : R :=
  \sum_(t <- s) turned h w (snd t) (angle (fst t)) p q.

Definition spectrum (T : torus) (u : image) (k : cell) : complex :=
  {| re a := cosine_part T (fun x => u x a) k; im a := sine_part T (fun x => u x a) k |}.

Definition dot_on (T : torus) (n : nat) (u v : image) : R := \sum_(x <- cells T) \sum_(a < n) u x a * v x a.

Lemma periodic_channel T (u : image) a : periodic T u -> periodic T (fun x => u x a).
Proof. intros P x m. now rewrite P. Qed.

Theorem by_frequencies T h w s u v : periodic T v ->
  IZR (volume T) * stencil_form T h w s u v
  = \sum_(k <- cells T) block_form h w s (angle T k) (spectrum T u k) (spectrum T v k).
Proof.
  intros P. unfold stencil_form, block_form. rewrite (sum_of_swap (cells T)). termwise t _. unfold between, turned.
  rewrite !(sum_of_swap (cells T)). termwise a _. rewrite !(sum_of_swap (cells T)). termwise b _.
  rewrite (sum_of_scale (IZR _)). cbn [re im spectrum]. rewrite <- parseval by now apply periodic_channel.
  termwise x _. lra.
Qed.

Lemma squares_by_frequencies T n u : periodic T u ->
  IZR (volume T) * dot_on T n u u = \sum_(k <- cells T) squared n (spectrum T u k).
Proof.
  intros P. unfold dot_on, squared. rewrite !(sum_of_swap (cells T)). termwise a _.
  pose proof (parseval T (fun x => u x a) _ origin (periodic_channel T u a P)) as E.
  assert (Zero : forall k, angle T k origin = 0) by (intros; unfold angle; coordinates; lra).
  etransitivity; [|etransitivity; [apply E|]].
  - termwise x _. now replace (x + origin)%cell with x by ring.
  - termwise k _. rewrite Zero, cos_0, sin_0. cbn [re im spectrum]. lra.
Qed.

Lemma volume_pos (T : torus) : 0 < IZR (volume T).
Proof. now apply IZR_lt. Qed.

Definition semidefinite_blocks (T : torus) (n : nat) (s : stencil) : Prop :=
  forall k p, 0 <= block_form n n s (angle T k) p p.

Corollary semidefinite_on_torus T n s u : semidefinite_blocks T n s -> periodic T u -> 0 <= stencil_form T n n s u u.
Proof.
  intros H P. apply Rmult_le_reg_l with (1 := volume_pos T). rewrite Rmult_0_r, by_frequencies by easy.
  apply sum_of_nonneg. intros. apply H.
Qed.
