(** An ellipsoid around the tangents, and how it crosses a link. ../../ellipsoid.md has the argument in prose.

    Whatever the step, it shows [dominated], and [crossing] then gives the next ellipsoid. *)

From Lip Require Export Algebra.Links.

Definition read_numbers (n : nat) (least : Z) (v : json) : result (nat -> Z) :=
  do items <- sequence_of n v;
  do entries <- each (integer least (Z.shiftl 1 max_bits)) items;
  Ok (of_list least entries).

Lemma read_numbers_ok n least v f : read_numbers n least v = Ok f -> forall i, (least <= f i)%Z.
Proof.
  intros H. step H as items _. step H as entries E%each_ok. injection H as <-. unfold of_list.
  induction E as [|? ? ? ? ?%integer_ok]; intros [|i]; simpl; auto; lia.
Qed.

(** The matrix whose rows [next_triangle] read. *)
Definition lower_triangle (u : triangle) : matrix :=
  let half := of_list (fun _ => 0%Z) (map (of_list 0%Z) (rev_append u [])) in
  fun i j => if (j <=? i)%nat then half i (i - j)%nat else 0%Z.

Inductive ellipsoid := Diagonal (d : nat -> Z) | Dense (m : matrix).

Definition matrix_of (e : ellipsoid) : matrix := match e with Diagonal d => diagonal d | Dense m => m end.

(** (g·w)² <= scale · gᵀGg for every g. *)
Record encloses (n : nat) (e : ellipsoid) (scale : R) (w : vector) : Prop := {
  scale_nonneg : 0 <= scale;
  form_symmetric : is_symmetric n (matrix_of e);
  enclosure : forall g, pairing n g w * pairing n g w <= scale * quadratic n (matrix_of e) g }.

Lemma encloses_ext n e scale w w' : (forall i, (i < n)%nat -> w i = w' i) -> encloses n e scale w ->
  encloses n e scale w'.
Proof. intros E [? ? H]. split; try easy. intros g. rewrite <- (pairing_ext n g w g w'); [easy|now intros i ->%E]. Qed.

Lemma encloses_entry n e scale w j : encloses n e scale w -> (j < n)%nat -> w j * w j <= scale * IZR (matrix_of e j j).
Proof.
  intros [_ _ H] J. set (g := fun i => if (i =? j)%nat then 1 else 0).
  assert (E : forall x, pairing n g x = x j).
  { intros. unfold pairing, g. rewrite (sum_single _ _ j J); [rewrite Nat.eqb_refl; lra|]. intros i _ ->%Nat.eqb_neq.
    lra. }
  specialize (H g). rewrite quadratic_act, !E in H. unfold act in H.
  now rewrite (pairing_ext n _ g g (reals (matrix_of e j))), E in H by (intros; lra).
Qed.

(** The scale after a link. *)
Definition grown (b places shift : Z) (scale : R) : R :=
  scale * two shift * (1 + / two (b / 2)) / (two places * two places).

Lemma grown_nonneg b places shift scale : (0 <= b)%Z -> (0 <= places)%Z -> (0 <= shift)%Z -> 0 <= scale ->
  0 <= grown b places shift scale.
Proof.
  intros Hb ?%two_pos ?%two_pos ?. assert (0 < / two (b / 2)) by now apply Rinv_0_lt_compat, two_pos, Z.div_pos.
  repeat apply Rmult_le_pos; try lra. apply Rlt_le, Rinv_0_lt_compat. nra.
Qed.

(** With y what rounding takes from g·w' and x the rest, (x + y)² <= (1 + 2^-k)(x² + 2^k y²) for k = b / 2. *)
Lemma young b places shift : (0 <= b)%Z -> (0 <= places)%Z -> forall scale, 0 <= scale -> forall t x y old charged next,
  two places * t = x + y -> x * x <= scale * old -> two (b / 2) * (y * y) <= scale * charged ->
  old + charged <= two shift * next -> t * t <= grown b places shift scale * next.
Proof.
  intros Hb Places%two_pos scale Pos t x y old charged next Split Main Small Dom. unfold grown.
  assert (K : 0 < two (b / 2)) by now apply two_pos, Z.div_pos. pose proof (Rinv_0_lt_compat _ K) as Inverse.
  assert (Square : 0 < two places * two places) by nra. set (k := two (b / 2)) in *.
  assert (Young : (x + y) * (x + y) <= (1 + / k) * (x * x + k * (y * y))).
  { replace ((1 + / k) * _) with ((x + y) * (x + y) + / k * (x - k * y)²) by (unfold Rsqr; field; lra).
    pose proof (Rle_0_sqr (x - k * y)). nra. }
  apply (Rmult_le_compat_l scale) in Dom; [|easy]. apply Rmult_le_reg_l with (1 := Square). rewrite <- Split in Young.
  apply Rle_trans with ((1 + / k) * (scale * (two shift * next))); [|right; field; lra].
  eapply Rle_trans; [|apply Rmult_le_compat_l with (r1 := x * x + k * (y * y))]; lra.
Qed.

Section Crossing.
  Variables (b : Z) (l : link) (e : ellipsoid).

  (** The steepest slope, squared, times the form's diagonal. That is never negative; [Z.max] spares the proof. *)
  Definition steep : nat -> Z :=
    memo (columns l) (fun j => let m := Z.max (Z.abs (lower_slope l j)) (Z.abs (upper_slope l j)) in
                               m * m * Z.max 0 (matrix_of e j j))%Z.

  (** A diagonal form around what the rounding of the weights takes from the tangents. *)
  Definition charge : nat -> Z :=
    let amount := Z.shiftl (Z.of_nat (rows l) * Z.of_nat (columns l) * zsum (columns l) steep) (b / 2) in
    memo (rows l) (fun i => if live l i then amount else 0%Z).

  Definition dominated (shift : Z) (after : ellipsoid) : Prop :=
    is_symmetric (rows l) (matrix_of after) /\
    forall slopes g, admissible l slopes ->
      quadratic (columns l) (matrix_of e) (fun j => slopes j * pulled (rows l) (map_row l) g j)
        + weighed (rows l) charge g
      <= two shift * quadratic (rows l) (matrix_of after) g.

  Lemma steep_nonneg j : 0 <= IZR (steep j).
  Proof. apply IZR_le. unfold steep, memo. nia. Qed.

  Lemma steep_bound slopes j x scale : admissible l slopes -> (j < columns l)%nat -> 0 <= scale ->
    x <= scale * IZR (matrix_of e j j) -> slopes j * slopes j * x <= scale * IZR (steep j).
  Proof.
    intros A J%A Pos B. unfold steep, memo. autorewrite with real. set (m := Rmax (Rabs _) _).
    assert (slopes j * slopes j <= m * m) by (assert (- m <= slopes j <= m) by (unfold m; clear - J; cases; lra); nra).
    pose proof (Rmax_l 0 (IZR (matrix_of e j j))). pose proof (Rmax_r 0 (IZR (matrix_of e j j))).
    set (d := Rmax 0 _) in *. assert (x <= scale * d) by nra. assert (0 <= scale * d) by nra.
    apply Rle_trans with (slopes j * slopes j * (scale * d)); [apply Rmult_le_compat_l|]; nra.
  Qed.

  Hypothesis Hb : (0 <= b)%Z.

  Lemma rounding_charged scale w slopes g (error : vector) :
    encloses (columns l) e scale w -> admissible l slopes ->
    (forall i, (i < rows l)%nat ->
      Rabs (error i) <= IZR (b2z (live l i && negb (exact l))) * sum (columns l) (fun j => Rabs (slopes j * w j))) ->
    two (b / 2) * (pairing (rows l) g error * pairing (rows l) g error) <= scale * weighed (rows l) charge g.
  Proof.
    intros Enc A Small. assert (K : (0 <= b / 2)%Z) by now apply Z.div_pos.
    set (total := sum (columns l) _) in Small. set (budget := INR (columns l) * (scale * IZR (zsum (columns l) steep))).
    assert (Total : total * total <= budget).
    { unfold budget. rewrite zsum_real, <- sum_scale, <- (Rmult_1_r (INR _)), <- sum_const. apply cauchy. intros j J.
      pose proof (scale_nonneg _ _ _ _ Enc) as Pos. pose proof (steep_nonneg j).
      pose proof (steep_bound slopes j _ _ A J Pos (encloses_entry _ _ _ _ j Enc J)). cases; nra. }
    assert (Error : pairing (rows l) g error * pairing (rows l) g error
                    <= sum (rows l) (fun _ => 1) * sum (rows l) (fun i => IZR (b2z (live l i)) * budget * (g i * g i))).
    { apply cauchy. intros i I%Small%abs_le. pose proof (Rle_0_sqr (g i)). pose proof (Rle_0_sqr (error i)).
      unfold Rsqr in *.
      assert (error i * error i <= IZR (b2z (live l i)) * budget) by (destruct (live l i), (exact l); simpl in *; nra).
      repeat split; [lra|nra..]. }
    eapply Rle_trans; [apply Rmult_le_compat_l; [now apply Rlt_le, two_pos|apply Error]|].
    rewrite sum_const. unfold weighed. rewrite <- !sum_scale. apply sum_le. intros i _. unfold charge, memo, budget.
    destruct (live l i); [|simpl; lra]. rewrite shiftl_real, !mult_IZR, <- !INR_IZR_INZ by easy. simpl. lra.
  Qed.

  Theorem crossing places shift after scale w w' : (0 <= places)%Z -> (0 <= shift)%Z ->
    encloses (columns l) e scale w -> crosses places l w w' -> dominated shift after ->
    encloses (rows l) after (grown b places shift scale) w'.
  Proof.
    intros Places Shift Enc (Fits & slopes & A & Small) [Same Dom]. pose proof (scale_nonneg _ _ _ _ Enc) as Pos.
    split; [now apply grown_nonneg|easy|]. intros g. apply (rounding_charged _ _ _ g _ Enc A) in Small.
    eapply (young b places shift Hb Places scale Pos); [|apply Enc|apply Small|apply (Dom _ g A)].
    replace (pairing (columns l) _ w) with (pairing (rows l) g (fun i => rdot (map_row l i) (fun j => slopes j * w j))).
    - unfold pairing. one_sum. apply sum_ext. intros. lra.
    - rewrite (pairing_pulled _ _ _ _ _ Fits). apply pairing_ext. intros. lra.
  Qed.
End Crossing.

(** For a diagonal form the steepest slopes are the worst. *)
Lemma steepest_worst l d slopes u : admissible l slopes ->
  quadratic (columns l) (diagonal d) (fun j => slopes j * u j) <= weighed (columns l) (steep l (Diagonal d)) u.
Proof.
  intros A. rewrite quadratic_diagonal. apply sum_le. intros j J.
  pose proof (steep_bound l (Diagonal d) slopes j (u j * u j * IZR (d j)) (u j * u j) A J (Rle_0_sqr _)) as H.
  cbn [matrix_of] in H. unfold diagonal in H. rewrite Nat.eqb_refl in H. specialize (H (Rle_refl _)). lra.
Qed.
