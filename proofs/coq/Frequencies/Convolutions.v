(** The algebra of matrices that commute with translations: [Stencil] of circulants.py.

    A full stencil has a tap at every offset, and is a periodic function of the offset. *)

From Lip Require Export Frequencies.Fourier.

Definition applied (w : nat) (s : stencil) (v : image) : image :=
  fun x a => \sum_(t <- s) \sum_(b < w) IZR (snd t a b) * v (x + fst t)%cell b.

Definition mirrored (s : stencil) : stencil := map (fun t => (- fst t, flipped (snd t))%cell) s.

Definition full := cell -> matrix.

Definition transposed (F : full) : full := fun o => flipped (F (- o)%cell).

Definition total_matrix (h w : nat) (parts : list matrix) : matrix :=
  stored h w (fun a b => fold_right (fun m sum => m a b + sum)%Z 0%Z parts).

Lemma total_matrix_real h w parts a b : IZR (total_matrix h w parts a b) = \sum_(m <- parts) IZR (m a b).
Proof. unfold total_matrix, stored, memo. induction parts; simpl; [easy|]. rewrite plus_IZR. lra. Qed.

Section Convolutions.
  Variable T : torus.

  Lemma applied_periodic w s v : periodic T v -> periodic T (applied w s v).
  Proof.
    intros P x m. extensionality a. unfold applied. termwise t _. now rewrite (periodic_shift T v (fst t) P x m).
  Qed.

  Lemma dot_on_swap n u v : dot_on T n u v = dot_on T n v u.
  Proof. unfold dot_on. termwise x _. termwise a _. lra. Qed.

  Lemma stencil_form_applied h w s u v : stencil_form T h w s u v = dot_on T h u (applied w s v).
  Proof.
    unfold stencil_form, dot_on, between, applied. rewrite sum_of_swap. termwise x _. rewrite sum_of_swap.
    termwise a _. termwise t _. termwise b _. unfold matrix. lra.
  Qed.

  Lemma stencil_form_mirrored h w s u v : periodic T u -> periodic T v ->
    stencil_form T w h (mirrored s) v u = stencil_form T h w s u v.
  Proof.
    intros U V. unfold stencil_form, mirrored. rewrite sum_of_map. termwise t _. cbn [fst snd].
    rewrite <- (sum_shift T _ (fst t)).
    - termwise x _. rewrite between_flipped. do 2 f_equal. ring.
    - intros x m. now rewrite V, (periodic_shift T u _ U x m).
  Qed.

  Lemma adjoint h w s u v : periodic T u -> periodic T v ->
    dot_on T h u (applied w s v) = dot_on T w (applied h (mirrored s) u) v.
  Proof. intros. now rewrite (dot_on_swap w), <- !stencil_form_applied, stencil_form_mirrored. Qed.

  (** * Full stencils *)

  Definition full_form (h w : nat) (F : full) (u v : image) : R :=
    \sum_(x <- cells T) \sum_(y <- cells T) between h w (F (y - x)%cell) (u x) (v y).

  Definition taps_of (F : full) : stencil := map (fun o => (o, F o)) (cells T).

  Lemma taps_form h w F u v : periodic T F -> periodic T v -> stencil_form T h w (taps_of F) u v = full_form h w F u v.
  Proof.
    intros P V. unfold stencil_form, taps_of, full_form. rewrite sum_of_map, sum_of_swap. termwise x _. symmetry.
    rewrite <- (sum_shift T _ x).
    - termwise o _. cbn [fst snd]. f_equal; f_equal; ring.
    - intros y m. rewrite V. f_equal. apply (periodic_by T F m); [easy|ring].
  Qed.

  Lemma transposed_periodic F : periodic T F -> periodic T (transposed F).
  Proof. intros P x m. unfold transposed. f_equal. apply (periodic_by T F (- m)); [easy|ring]. Qed.

  Lemma transposed_form h w F u v : full_form w h (transposed F) v u = full_form h w F u v.
  Proof.
    unfold full_form, transposed. rewrite sum_of_swap. termwise x _. termwise y _. rewrite between_flipped.
    do 2 f_equal. ring.
  Qed.

  Definition at_origin (d : nat -> Z) : full := fun o => if vanishes T o then diagonal d else fun _ _ => 0%Z.

  Lemma at_origin_periodic d : periodic T (at_origin d).
  Proof. intros x m. unfold at_origin, vanishes. now rewrite wrap_periodic. Qed.

  Lemma at_origin_symmetric d : transposed (at_origin d) = at_origin d.
  Proof.
    extensionality o. unfold transposed, at_origin, cell_opp. rewrite vanishes_swap.
    replace (o - origin)%cell with o by ring.
    destruct vanishes; [|easy]. extensionality a. extensionality b. apply diagonal_symmetric.
  Qed.

  Lemma at_origin_form n d u v : periodic T v ->
    full_form n n (at_origin d) u v = dot_on T n (fun x a => IZR (d a) * u x a) v.
  Proof.
    intros V. unfold full_form, dot_on. termwise x _. rewrite <- between_diagonal.
    rewrite <- (sum_delta T (fun y => between n n (diagonal d) (u x) (v y))) by (intros y m; now rewrite V).
    termwise y _. unfold at_origin, delta. destruct vanishes; [lra|]. rewrite Rmult_0_l.
    do 2 (apply sum_of_zero; intros). lra.
  Qed.

  (** The product of a stencil, with h rows and k columns, and a full one with w columns. *)
  Definition times (h k w : nat) (s : stencil) (F : full) : full :=
    tabled T (fun d => total_matrix h w (map (fun t => product h k w (snd t) (F (d - fst t)%cell)) s)).

  Lemma times_form h k w s F u v : periodic T F -> periodic T u ->
    full_form h w (times h k w s F) u v = full_form k w F (applied h (mirrored s) u) v.
  Proof.
    intros P U. set (column (F : full) y c x b := IZR (F (y - x)%cell b c)).
    assert (Columns : forall h F u, full_form h w F u v
      = \sum_(y <- cells T) \sum_(c < w) dot_on T h u (column F y c) * v y c).
    { intros. unfold full_form, between, dot_on, column. rewrite sum_of_swap. termwise y _.
      setoid_rewrite (sum_of_swap _ (seq 0 w)). rewrite (sum_of_swap _ (seq 0 w)). termwise c _. termwise x _.
      termwise a _. lra. }
    rewrite !Columns. termwise y _. termwise c _. f_equal. rewrite <- adjoint; [|easy|].
    - unfold dot_on, column, applied, times. termwise x _. termwise a _. f_equal.
      rewrite tabled_wrap, total_matrix_real, sum_of_map. termwise t _. rewrite product_real. termwise b _.
      destruct (wrap_turns T (y - x)) as [m ->]. rewrite (periodic_by T F m _ (y - (x + fst t)) P); [easy|ring].
    - intros x m. unfold column. rewrite (periodic_by T F (- m) _ (y - x) P); [easy|ring].
  Qed.
End Convolutions.

(** Compare linear combinations of forms on one torus, entry by entry. *)
Ltac entrywise :=
  unfold full_form, between; do 4 termwise ? _; autorewrite with real.
