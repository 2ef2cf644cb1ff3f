(** A polygon around the graph of every unit, also of one that needs no relaxation: `_corners` of value.py. *)

From Lip Require Export Rules.Points.

Definition plain_outline (P : problem) (rectifies : bool) (l r : Z) : polygon :=
  (if negb rectifies || (0 <? l) then Build_polygon [(l, l); (r, r)] 0 (one P) (one P)
   else if r <? 0 then Build_polygon [(l, 0); (r, 0)] 0 0 0
   else Build_polygon [(l, 0); (0, 0); (r, r)] 0 (Z.shiftl r (bits P) / Z.max (r - l) 1)
          (if 0 <? r + l then one P else 0))%Z.

Definition unit_outline (P : problem) (k i : nat) (r : range) : polygon :=
  if smooth P k i then outline (drawn r) else plain_outline P (relu P k i) (low r) (high r).

(** The largest value at a corner. *)
Definition corner_max (p : polygon) (f : Z * Z -> Z) : Z :=
  match corners p with [] => 0%Z | q :: rest => fold_right (fun q top => Z.max (f q) top) (f q) rest end.

Lemma corner_max_ge p f q : In q (corners p) -> IZR (f q) <= IZR (corner_max p f).
Proof.
  unfold corner_max. intros I. apply IZR_le. destruct (corners p) as [|first rest]; [easy|].
  induction rest as [|r rest IH]; simpl in *; intuition (subst; lia).
Qed.

Definition is_affine (f : R -> R) : Prop := forall z, f z = (f 1 - f 0) * z + f 0.

Lemma affine_between f l r z : is_affine f -> l <= z <= r -> f z <= f l \/ f z <= f r.
Proof. intros A ?. rewrite (A z), (A l), (A r). destruct (Rle_dec (f 0) (f 1)); [right|left]; nra. Qed.

(** A function that is affine on each side of the kink is largest at a corner. *)
Lemma corner_dominates P (rectifies : bool) l r z (F : R -> R -> R) : IZR l <= z <= IZR r ->
  is_affine (fun z => F z z) -> is_affine (fun z => F z 0) ->
  exists q, In q (corners (plain_outline P rectifies l r)) /\
            F z (if rectifies then Rmax z 0 else z) <= F (IZR (fst q)) (IZR (snd q)).
Proof.
  intros B On Off. unfold plain_outline.
  assert (Either : forall (p q : Z * Z) v all, In p all -> In q all ->
            v <= F (IZR (fst p)) (IZR (snd p)) \/ v <= F (IZR (fst q)) (IZR (snd q)) ->
            exists q, In q all /\ v <= F (IZR (fst q)) (IZR (snd q))) by (intros p q v all ? ? []; eauto).
  destruct rectifies; [destruct (Z.ltb_spec 0 l) as [?%IZR_lt|_]|]; simpl negb; simpl orb; cbv iota.
  2: destruct (Z.ltb_spec r 0) as [?%IZR_lt|_]; [|destruct (Rle_dec z 0)].
  all: try (rewrite Rmax_left by lra); try (rewrite Rmax_right by lra); cbn [corners].
  1, 5: apply (Either (l, l) (r, r)); simpl; auto; now apply (affine_between _ _ _ _ On).
  - apply (Either (l, 0) (r, 0))%Z; simpl; auto. now apply (affine_between _ _ _ _ Off).
  - apply (Either (l, 0) (0, 0))%Z; simpl; auto. now apply (affine_between _ _ _ _ Off).
  - apply (Either (0, 0) (r, r))%Z; simpl; auto. apply (affine_between _ _ _ _ On). lra.
Qed.

Lemma rectified_scaled z u : 0 < u -> Rmax z 0 * u = Rmax (z * u) 0.
Proof. cases; nra. Qed.

Lemma unit_outline_holds P k i r z : well_formed P -> ranged P k i = true -> fits P k i r z ->
  in_polygon (unit_outline P k i r) (z * two (bits P)) (activate P k i z * two (bits P)).
Proof.
  intros WF R [Phase Range]. unfold unit_outline, activate, phase_fits in *.
  destruct (smooth P k i); [now apply Phase|].
  intros c m. destruct (corner_dominates P (relu P k i) _ _ _ (fun z a => c * a - m * z) (Range R)) as (q & I & B);
    try (intros ?; lra).
  exists q. split; [easy|]. replace (margin _) with 0%Z by (unfold plain_outline; destruct (_ || _);
    now destruct (high r <? 0)%Z).
  destruct (relu P k i); rewrite ?rectified_scaled by auto using two_pos, bits_nonneg; lra.
Qed.
