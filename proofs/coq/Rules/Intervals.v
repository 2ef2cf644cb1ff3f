(** Interval arithmetic through one rounded affine map, outward: the counterpart of `interval` in intervals.py. *)

From Lip Require Export Base.Weights.

(** For n arguments between lo and hi. An inexact row may be off by [noise]. *)
Definition image_range (b : Z) (m : affine) (n : nat) (lo hi : nat -> Z) (noise : Z) : nat -> Z * Z :=
  let centre := matvec (mweight m) (memo n (fun j => hi j + lo j)%Z) in
  let radius := matvec (mabs m) (memo n (fun j => hi j - lo j)%Z) in
  fun i => let '(c, r, bias, doubt) := (centre i, radius i, mbias m i, if inexact m i then noise else 0%Z) in
           (down (c - r) (b + 1) + bias - doubt, up (c + r) (b + 1) + bias + doubt)%Z.

Lemma image_range_bounds b m n lo hi noise i r c (a : vector) v : (0 <= b)%Z ->
  rounds b m i r c -> ascending 0 n r = true -> (forall j, (j < n)%nat -> IZR (lo j) <= a j * two b <= IZR (hi j)) ->
  Rabs (v - rdot (mweight m i) a - IZR (mbias m i)) <= IZR (b2z (inexact m i)) * IZR noise ->
  IZR (fst (image_range b m n lo hi noise i)) <= v <= IZR (snd (image_range b m n lo hi noise i)).
Proof.
  intros Bits [C _ Abs] A Within Row%abs_le. rewrite <- (close_ascending _ _ _ _ _ C) in A.
  pose proof (two_pos b Bits). unfold image_range, memo. cbn [fst snd].
  set (centre := matvec (mweight m) _ i). set (radius := matvec (mabs m) _ i).
  assert (Box : Rabs (2 * two b * rdot (mweight m i) a + -1 * IZR centre) <= IZR radius).
  { unfold centre, radius. rewrite !matvec_real, <- rdot_linear, Abs. apply (rdot_absolute _ _ _ _ _ A).
    intros j ?%Within. autorewrite with real. apply abs_le. lra. }
  apply abs_le in Box. pose proof (down_le (centre - radius) (b + 1) ltac:(lia)) as Lo.
  pose proof (up_ge (centre + radius) (b + 1) ltac:(lia)) as Hi.
  rewrite two_plus in Lo, Hi by easy. rewrite minus_IZR in Lo. rewrite plus_IZR in Hi. change (two 1) with 2 in *.
  autorewrite with real. destruct (inexact m i); simpl in Row; split; nra.
Qed.

(** Rounding moves a row's value by at most a last place for each |a|, and one for the bias. *)
Lemma row_noise b m n i r c (a : vector) noise : rounds b m i r c -> ascending 0 n r = true ->
  sum n (fun j => Rabs (a j)) + 1 <= noise ->
  Rabs ((wdot r a + real_value c) * two b - rdot (mweight m i) a - IZR (mbias m i)) <= IZR (b2z (inexact m i)) * noise.
Proof.
  intros [C B _] A N. pose proof (close_row_error _ _ _ _ _ a C A). unfold close in B. rewrite abs_le in *.
  destruct (inexact m i); simpl in *; lra.
Qed.

(** At least the sum of the magnitudes. *)
Definition extent_of (n : nat) (lo hi : nat -> Z) : Z := zsum n (fun i => Z.max (Z.abs (lo i)) (Z.abs (hi i))).

Lemma extent_of_bounds b n lo hi (a : vector) : (0 <= b)%Z ->
  (forall j, (j < n)%nat -> IZR (lo j) <= a j * two b <= IZR (hi j)) ->
  sum n (fun j => Rabs (a j)) * two b <= IZR (extent_of n lo hi) /\
  sum n (fun j => Rabs (a j)) + 1 <= IZR (up (extent_of n lo hi) b + 1).
Proof.
  intros Bits W. pose proof (two_pos b Bits). pose proof (up_ge (extent_of n lo hi) b Bits). rewrite plus_IZR.
  enough (sum n (fun j => Rabs (a j)) * two b <= IZR (extent_of n lo hi)) by (split; nra).
  unfold extent_of. rewrite zsum_real, <- sum_scale_r. apply sum_le. intros j ?%W. autorewrite with real. cases; nra.
Qed.
