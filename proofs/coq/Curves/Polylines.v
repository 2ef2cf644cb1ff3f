(** A graph that lies near a line through some points, and the lines that bound it: [Polyline] of graphs.py. *)

From Lip Require Export Curves.Pieces.

(** The extremes of f over 0 .. n. *)
Fixpoint highest (n : nat) (f : nat -> Z) : Z := match n with O => f O | S k => Z.max (highest k f) (f n) end.
Fixpoint lowest (n : nat) (f : nat -> Z) : Z := match n with O => f O | S k => Z.min (lowest k f) (f n) end.

Lemma highest_ge n f k : (k <= n)%nat -> IZR (f k) <= IZR (highest n f).
Proof. intros K. apply IZR_le. induction K; [destruct k|]; simpl; lia. Qed.

Lemma lowest_le n f k : (k <= n)%nat -> IZR (lowest n f) <= IZR (f k).
Proof. intros K. apply IZR_le. induction K; [destruct k|]; simpl; lia. Qed.

Definition overall (n : nat) (f : nat -> bounds) : bounds := (lowest n (fun k => fst (f k)), highest n (fun k =>
  snd (f k))).

Lemma in_overall n f k v : (k <= n)%nat -> in_bounds (f k) v -> in_bounds (overall n f) v.
Proof.
  intros K []. generalize (lowest_le n (fun k => fst (f k)) k K) (highest_ge n (fun k => snd (f k)) k K).
  unfold in_bounds. simpl. lra.
Qed.

(** The pieces are numbered 0 .. [last_piece], so there are [last_piece] + 2 points. *)
Record polyline := { last_piece : nat; cut : nat -> Z; height : nat -> Z; leeway : Z; extent : bounds }.

Definition on_piece (n : nat) (z : nat -> Z) (k : nat) (t x : R) : Prop :=
  (k <= n)%nat /\ 0 <= t <= 1 /\ x = mix t (IZR (z k)) (IZR (z (S k))).

Definition near_points (L : polyline) (z a : R) : Prop :=
  exists k t, on_piece (last_piece L) (cut L) k t z /\
    Rabs (a - mix t (IZR (height L k)) (IZR (height L (S k)))) <= IZR (leeway L).

Definition near_polyline (L : polyline) (z a : R) : Prop := near_points L z a /\ in_bounds (extent L) a.

Lemma some_piece n z x : IZR (z O) <= x <= IZR (z (S n)) -> exists k t, on_piece n z k t x.
Proof.
  unfold on_piece. induction n; intros X; [destruct (mix_onto _ _ _ X) as (t & ?); exists O, t; auto|].
  destruct (Rle_dec x (IZR (z (S n)))); [destruct IHn as (k & t & ? & ?); [lra|exists k, t; auto]|].
  destruct (mix_onto (IZR (z (S n))) (IZR (z (S (S n)))) x) as (t & ?); [lra|]. exists (S n), t. auto.
Qed.

(** Equal pieces of [l, u], but for rounding. *)
Definition even_cuts (n : nat) (l u : Z) (k : nat) : Z := (l + (u - l) * Z.of_nat k / Z.of_nat (S n))%Z.

Lemma even_cuts_ends n l u : even_cuts n l u 0 = l /\ even_cuts n l u (S n) = u.
Proof. unfold even_cuts. rewrite Z.mul_0_r, Z.div_0_l, Z.div_mul; lia. Qed.

Lemma even_cuts_piece n l u k : (l <= u)%Z -> (k <= n)%nat -> let z := even_cuts n l u in
  (l <= z k /\ z (S k) <= u /\ 0 <= z (S k) - z k <= div_up (u - l) (Z.of_nat (S n)))%Z.
Proof.
  intros L K. unfold even_cuts, div_up. cbv zeta. set (m := Z.of_nat (S n)). rewrite Nat2Z.inj_succ, Z.mul_succ_r.
  assert (0 < m /\ 0 <= (u - l) * Z.of_nat k <= (u - l) * m - (u - l))%Z as [M A] by nia.
  revert A. generalize ((u - l) * Z.of_nat k)%Z. clearbody m. intros a A. Z.div_mod_to_equations. repeat split; nia.
Qed.

Lemma at_some_point L z a c m : near_points L z a -> exists k, (k <= S (last_piece L))%nat /\
  c * a - m * z <= c * IZR (height L k) - m * IZR (cut L k) + Rabs c * IZR (leeway L).
Proof.
  intros (k & t & (K & T & ->) & N%(mul_le_abs c)). set (g j := c * IZR (height L j) - m * IZR (cut L j)).
  assert (exists j, (j <= S (last_piece L))%nat /\ mix t (g k) (g (S k)) <= g j) as (j & J & G).
  { destruct (Rle_dec (g k) (g (S k))); [exists (S k)|exists k]; (split; [lia|unfold mix; nra]). }
  exists j. unfold g, mix in *. split; [easy|lra].
Qed.

Definition polygon_of (L : polyline) (slopes : Z * Z) : polygon :=
  {| corners := map (fun k => (cut L k, height L k)) (seq 0 (S (S (last_piece L)))); margin := leeway L;
     slope_above := fst slopes; slope_below := snd slopes |}.

Lemma polygon_of_true L slopes z a : near_points L z a -> in_polygon (polygon_of L slopes) z a.
Proof.
  intros N c m. destruct (at_some_point L z a c m N) as (k & K & B). exists (cut L k, height L k). split; [|easy].
  apply (in_map (fun k => (cut L k, height L k))), in_seq. lia.
Qed.

Section Lines.
  Local Open Scope Z_scope.
  Variables (bits : Z) (L : polyline).

  (** The slope of a line that rises so much over the whole interval. *)
  Definition per_width (rise : Z) : Z := Z.shiftl rise bits / Z.max 1 (cut L (S (last_piece L)) - cut L O).
  Definition chord : Z := per_width (height L (S (last_piece L)) - height L O).

  (** Of the lines above and below the points that leave the least area. Any slope would be sound. *)
  Definition bounding_slopes : Z * Z :=
    let n := S (last_piece L) in let half := Z.to_nat (Z.of_nat (S n) / 2) in
    let rises := memo (S n - half) (fun r => overall (half - 1) (fun k =>
      let rise := (height L (half + r) - height L k) * Z.of_nat n / Z.of_nat (half + r - k) in (rise, rise))) in
    (per_width (highest (n - half) (fun r => fst (rises r))), per_width (lowest (n - half) (fun r => snd (rises r)))).

  Definition centred (slope : Z) (r : bounds) : fit :=
    let offset := down (fst r + snd r) 1 in {| fit_slope := slope; fit_offset := offset; fit_error := snd r - offset |}.

  (** The line with the chord's slope, or the constant if that is nearer. *)
  Definition fitted : fit :=
    let slope := chord in let n := S (last_piece L) in
    let gaps := memo (S n) (fun k => height L k - down (slope * cut L k) bits) in
    let tilted := (lowest n gaps - leeway L - 1, highest n gaps + leeway L) in
    if snd tilted - fst tilted <? snd (extent L) - fst (extent L) then centred slope tilted else centred 0 (extent L).
End Lines.

Lemma centred_true bits slope r x y : in_bounds r (y * two bits - IZR slope * x) -> near_fit bits (centred slope r) x y.
Proof.
  intros []. unfold near_fit. simpl. pose proof (down_le (fst r + snd r) 1 ltac:(easy)) as D.
  change (two 1) with 2 in D.
  rewrite plus_IZR, minus_IZR in *. apply abs_le. lra.
Qed.

Lemma fitted_true bits L x y : (0 <= bits)%Z -> near_polyline L (x * two bits) (y * two bits) ->
  near_fit bits (fitted bits L) x y.
Proof.
  intros B [N E]. unfold fitted, memo. set (slope := chord bits L). set (gaps k := (height L k - _)%Z).
  destruct (_ <? _)%Z; apply centred_true; [|now rewrite Rmult_0_l, Rminus_0_r]. pose proof (two_pos bits B) as U.
  destruct (at_some_point L _ _ (two bits) (IZR slope) N) as (k & K%(highest_ge _ gaps) & Above).
  destruct (at_some_point L _ _ (- two bits) (- IZR slope) N) as (j & J%(lowest_le _ gaps) & Below).
  rewrite ?Rabs_Ropp, Rabs_pos_eq in * by lra. unfold gaps at 1 in K. unfold gaps at 2 in J.
  pose proof (down_le (slope * cut L k) bits B) as Dk. pose proof (down_spec (slope * cut L j) bits B) as Dj.
  pose proof (b2z_range (loses (slope * cut L j) bits)). unfold in_bounds. cbn [fst snd].
  rewrite ?minus_IZR, ?plus_IZR, ?mult_IZR in *. split; apply (Rmult_le_reg_r _ _ _ U); nra.
Qed.
