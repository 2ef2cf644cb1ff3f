(** A periodic form: an ellipsoid around an image on a torus, of which the tangents are some places.

    It gives an ellipsoid around any family of places. That yields a dense form for the units, and a periodic one
    for larger cells. *)

From Lip Require Export Algebra.Ellipsoids Frequencies.Grids Frequencies.Circulants.

Record periodic_form := { form_torus : torus; laid : layout; kernel : full }.

(** (g·W)² <= scale · gᵀGg for every g on the torus, with n channels. *)
Record surrounds (T : torus) (n : nat) (G : full) (scale : R) (W : image) : Prop := {
  scale_sign : 0 <= scale;
  kernel_periodic : periodic T G;
  kernel_symmetric : transposed G = G;
  image_periodic : periodic T W;
  surrounding : forall g, periodic T g -> dot_on T n g W * dot_on T n g W <= scale * full_form T n n G g g }.

Definition encloses_periodic (n : nat) (p : periodic_form) (scale : R) (w : vector) : Prop :=
  faithful n (laid p) /\
  exists W, surrounds (form_torus p) (channels (laid p)) (kernel p) scale W /\
            forall j, (j < n)%nat -> at_units (laid p) W j = w j.

Lemma symmetric_entry G x y a b : transposed G = G -> G (y - x)%cell a b = G (x - y)%cell b a.
Proof.
  intros E. transitivity (transposed G (y - x)%cell a b); [now rewrite E|]. unfold transposed, flipped. f_equal. ring.
Qed.

Lemma surrounds_family {I} T n G scale W (l : list I) (x : I -> cell) (a : I -> nat) (g : I -> R) :
  surrounds T n G scale W -> (forall i, In i l -> (a i < n)%nat) ->
  (\sum_(i <- l) g i * W (x i) (a i)) * (\sum_(i <- l) g i * W (x i) (a i))
  <= scale * (\sum_(i <- l) \sum_(j <- l) IZR (G (x j - x i)%cell (a i) (a j)) * g i * g j).
Proof.
  intros [_ P _ PW H] A. set (u y b := \sum_(i <- l) delta T (y - x i) * (if (a i =? b)%nat then g i else 0)).
  assert (Dot : forall V, periodic T V -> dot_on T n u V = \sum_(i <- l) g i * V (x i) (a i)).
  { intros V PV. unfold dot_on, u. setoid_rewrite <- sum_of_times. setoid_rewrite (sum_of_swap _ l).
    rewrite sum_of_swap. termwise i Below%A. rewrite <- (sum_delta T _ (x i) (periodic_channel T V (a i) PV)).
    termwise y _. rewrite (sum_of_single _ (a i)), Nat.eqb_refl; [lra|easy|]. intros b _ ->%not_eq_sym%Nat.eqb_neq. lra.
    }
  rewrite <- Dot by easy. eapply Rle_trans; [apply H|right; f_equal].
  - intros y m. extensionality b. unfold u, delta, vanishes. termwise i _.
    rewrite (periodic_by T (wrap T) m _ (y - x i) (wrap_periodic T)); [easy|ring].
  - transitivity (dot_on T n u (fun y b => \sum_(j <- l) g j * IZR (G (x j - y)%cell b (a j)))).
    + unfold full_form, between. unfold dot_on at 1. termwise y _. rewrite sum_of_swap. termwise b _.
      rewrite <- (Dot (fun z c => IZR (G (z - y)%cell b c))).
      * unfold dot_on. generalize u. intros. termwise z _. termwise c _. lra.
      * intros z m. rewrite (periodic_by T G m _ (z - y) P); [easy|ring].
    + rewrite Dot; [termwise i _; termwise j _; lra|]. intros y m. extensionality b. termwise j _.
      rewrite (periodic_by T G (- m) _ (x j - y) P); [easy|ring].
Qed.

(** * The dense form between the units *)

Definition between_units (p : periodic_form) : matrix :=
  fun i j => kernel p (position (laid p) j - position (laid p) i)%cell (channel (laid p) i) (channel (laid p) j).

Theorem encloses_units n p scale w : encloses_periodic n p scale w -> encloses n (Dense (between_units p)) scale w.
Proof.
  intros (Faithful & W & H & Units). split; [apply H|intros i j _ _; apply symmetric_entry, H|]. intros g.
  replace (pairing n g w) with (\sum_(i < n) g i * at_units (laid p) W i)
    by (rewrite sum_of_seq; apply sum_ext; now intros i ->%Units).
  rewrite between_quadratic. apply (surrounds_family _ _ _ _ _ _ _ _ _ H). intros i ?%in_below. now apply Faithful.
Qed.

(** * From a diagonal form *)

Definition spread_out (T : torus) (L : layout) (d : nat -> Z) : result full :=
  require at_most (extent L) T else "units that share a place must be copies of one tangent";
  Ok (at_origin T (ceiling L d)).

Theorem spread_out_sound n T L d G scale w :
  faithful n L -> spread_out T L d = Ok G -> encloses n (Diagonal d) scale w ->
  encloses_periodic n {| form_torus := T; laid := L; kernel := G |} scale w.
Proof.
  intros Faithful H [Sign _ Enc]. step H as Holds. injection H as <-. split; [easy|].
  exists (extended L T w (fun _ => 0)). split; [|intros; now apply (extended_at n)].
  cbn [form_torus laid kernel].
  split; [easy|apply at_origin_periodic|apply at_origin_symmetric|apply extended_periodic|]. intros g P.
  rewrite (dot_extended n), at_origin_form, sum_of_seq by easy. eapply Rle_trans; [apply Enc|].
  cbn [matrix_of]. rewrite quadratic_diagonal. now apply Rmult_le_compat_l, weighed_units.
Qed.

(** * To larger cells. The new place (x, b) is the old place (ratio x + y_b, a_b). *)

Definition regrouped (n : nat) (p : periodic_form) (T : torus) (L : layout) : result full :=
  let ratio := both Z.div (form_torus p) T in
  require same (T * ratio) (form_torus p) else "a step's torus does not divide the form's";
  let old j := ((position (laid p) j - ratio * position L j)%cell, channel (laid p) j) in
  let members := members L in
  let table := memo (channels L) (fun b => old (hd O (members b))) in
  require every n (fun j => let (y, a) := table (channel L j) in same y (fst (old j)) && (a =? snd (old j))%nat)
          && every (channels L) (fun b => snd (table b) <? channels (laid p))%nat
  else "a step's layout does not fit the form's";
  Ok (tabled T (fun o => stored (channels L) (channels L) (fun b c =>
        kernel p (ratio * o + fst (table c) - fst (table b))%cell (snd (table b)) (snd (table c))))).

Theorem regrouped_sound n p T L G scale w : faithful n L -> regrouped n p T L = Ok G -> encloses_periodic n p scale w ->
  encloses_periodic n {| form_torus := T; laid := L; kernel := G |} scale w.
Proof.
  intros Faithful H (_ & W & Old & Units). unfold regrouped in H. set (r := both _ _ _) in H. clearbody r.
  set (table := @memo (cell * nat) _ _) in H. clearbody table. step H as Ratio. step H as [Fits Channels]%andb_prop.
  rewrite every_true in Fits, Channels. destruct (same_spec (T * r) (form_torus p)) as [Sides|]; [|easy].
  set (K := fun o : cell => stored _ _ _) in H. pose proof Old as [Sign P Same PW _].
  assert (PK : periodic T K).
  { intros o m. extensionality b. extensionality c. unfold K, stored, memo.
    erewrite (periodic_by _ _ m _ _ P); [reflexivity|]. rewrite <- Sides. ring. }
  rewrite (tabled_same T K PK) in H. injection H as <-. split; [easy|]. cbn [form_torus laid kernel].
  exists (fun x b => W (r * x + fst (table b))%cell (snd (table b))). split; [split; try easy|].
  - extensionality o. extensionality b. extensionality c. unfold transposed, flipped, K, stored, memo.
    rewrite symmetric_entry by easy. f_equal. ring.
  - intros x m. extensionality b. erewrite (periodic_by _ _ m _ _ PW); [reflexivity|]. rewrite <- Sides. ring.
  - intros g _. set (all := flat_map (fun x => map (pair x) (seq 0 (channels L))) (cells T)).
    assert (All : forall f, sum_of f all = \sum_(x <- cells T) \sum_(b < channels L) f (x, b))
      by (intros; unfold all; rewrite sum_of_flat; termwise x _; apply sum_of_map).
    apply (surrounds_family _ _ _ _ _ all (fun q => r * fst q + fst (table (snd q)))%cell (fun q => snd (table (snd q)))
             (fun q => g (fst q) (snd q))) in Old.
    + rewrite !All in Old. eapply Rle_trans; [apply Old|]. right. f_equal. unfold full_form, between. termwise x _.
      rewrite (sum_of_swap (cells T)). termwise b _. rewrite All. termwise y _. termwise c _. unfold K, stored, memo.
      cbn [fst snd]. do 4 f_equal. ring.
    + intros q (x & _ & (b & <- & ?%in_below)%in_map_iff)%in_flat_map. now apply Nat.ltb_lt, Channels.
  - intros j J. rewrite <- Units by easy. apply Fits in J. unfold at_units. destruct (table (channel L j)) as [y a].
    apply andb_prop in J as [->%(reflect_iff _ _ (same_spec _ _)) ->%Nat.eqb_eq]. cbn [fst snd]. f_equal. ring.
Qed.

(** * To a diagonal form, with an entry per channel *)

Definition flattened (factor_bits : Z) (p : periodic_form) (d : nat -> Z) (shift : Z) (hints : sealed) :
  result sealed :=
  let (T, n) := (form_torus p, channels (laid p)) in
  require at_most (extent (laid p)) T else "units that share a place have no diagonal form";
  let difference o := let (m, k) := (at_origin T d o, kernel p o) in fun a b => (Z.shiftl (m a b) shift - k a b)%Z in
  require_psd_on_torus factor_bits T n (taps_of T difference) hints.

Lemma flattened_above factor_bits p d shift hints rest g : flattened factor_bits p d shift hints = Ok rest ->
  (0 <= shift)%Z -> periodic (form_torus p) (kernel p) -> periodic (form_torus p) g ->
  full_form (form_torus p) (channels (laid p)) (channels (laid p)) (kernel p) g g
  <= two shift * weighed_on (laid p) (form_torus p) d g.
Proof.
  intros H Shift P G. step H as _. apply require_psd_on_torus_sound, (semidefinite_on_torus _ _ _ g) in H; [|easy].
  rewrite taps_form in H; [|intros o m; now rewrite P, at_origin_periodic|easy].
  unfold weighed_on. rewrite <- at_origin_form by easy. apply Rminus_le, Ropp_le_cancel. rewrite Ropp_0.
  eapply Rle_trans; [apply H|]. entrywise. lra.
Qed.

Theorem flattened_sound factor_bits n p d shift hints rest scale w : flattened factor_bits p d shift hints = Ok rest ->
  (0 <= shift)%Z -> encloses_periodic n p scale w ->
  encloses n (Diagonal (fun j => d (channel (laid p) j))) (scale * two shift) w.
Proof.
  intros H Shift (Faithful & W & [Sign P _ _ Enc] & Units). pose proof (two_pos _ Shift).
  split; [nra|intros i j _ _; apply diagonal_symmetric|]. intros g. cbn [matrix_of]. rewrite quadratic_diagonal.
  set (u := extended (laid p) (form_torus p) g (fun _ => 0)). assert (U : periodic _ u) by apply extended_periodic.
  pose proof (flattened_above _ _ _ _ _ _ u H Shift P U) as Above. step H as Holds. specialize (Enc u U).
  unfold weighed_on in Above. rewrite dot_on_swap in Enc. unfold u in Enc at 1 2. unfold u in Above at 4.
  rewrite (dot_extended n), sum_of_seq in Enc, Above by easy.
  rewrite (sum_ext _ _ (fun j => g j * w j)) in Enc by (intros j ->%Units; lra).
  replace (sum n _) with (weighed n (fun j => d (channel (laid p) j)) g) in Above; [unfold pairing; nra|].
  apply sum_ext. intros j J. now rewrite <- (extended_at n _ Faithful _ Holds g (fun _ => 0) j J) at 1.
Qed.
