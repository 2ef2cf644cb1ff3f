(** The network at a rational point: the counterpart of [Network.evaluate].

    Each value is a centre and a radius. The radius is 0 unless a smooth function or an irrational number comes
    before it, and then it is far smaller than the kernel's. *)

From Lip Require Export Base.Rationals Base.Answers Claims.Rounding Base.Json.

Definition tabulate {A} (n : nat) (f : nat -> A) : list A := map f (seq 0 n).

Lemma nth_tabulate {A} n (f : nat -> A) i d : nth i (tabulate n f) d = if (i <? n)%nat then f i else d.
Proof.
  unfold tabulate. destruct (Nat.ltb_spec i n); [|apply nth_overflow; now rewrite map_length, seq_length].
  now rewrite (nth_mapped _ _ _ O), seq_nth by now rewrite ?seq_length.
Qed.

Notation blur := (Q * Q)%type.
Definition near (e : blur) (v : R) : Prop := Rabs (v - Q2R (fst e)) <= Q2R (snd e).
Definition all_near (l : list blur) (v : vector) : Prop := forall i, near (nth i l (0, 0)%Q) (v i).

Definition qabs (q : Q) : Q := Z.abs (Qnum q) # Qden q.
Definition vanishes (q : Q) : bool := (Qnum q =? 0)%Z.

Lemma qabs_real q : Q2R (qabs q) = Rabs (Q2R q).
Proof.
  unfold Q2R. simpl. rewrite abs_IZR, Rabs_mult, (Rabs_pos_eq (/ _)); [easy|].
  now apply Rlt_le, Rinv_0_lt_compat, IZR_lt.
Qed.

Lemma vanishes_real q : vanishes q = true -> Q2R q = 0.
Proof. unfold Q2R. intros ->%Z.eqb_eq. lra. Qed.

(** * Affine maps *)

(** The rows times a vector. The matrix is put into integers before the vector comes. *)
Definition multiplier_of (n : nat) (rows : nat -> row) : list Q -> nat -> Q :=
  let d := memo n (fun i => common (map snd (rows i))) in
  let A := pack n (fun i => integral (d i) (rows i)) in
  fun v => if forallb vanishes v then fun _ => 0%Q else
           let e := common v in
           let sums := matvec A (of_list 0%Z (map (over e) v)) in fun i => divide (inject_Z (sums i)) (d i * e).

Lemma multiplier_real n rows v i : Q2R (multiplier_of n rows v i) = dot (rows i) (reals v).
Proof.
  unfold multiplier_of. destruct (forallb _ v) eqn:Z; [|exact (equal_f (exact_apply_real [rows i] v) O)].
  rewrite (dot_ext _ _ (fun j => 0 * 0)), dot_scale, Q2R_zero; [lra|]. intros p _. unfold reals.
  destruct (nth_in_or_default (fst p) v 0%Q) as [I| ->]; rewrite vanishes_real; try lra; [|easy].
  now apply (proj1 (forallb_forall _ _) Z).
Qed.

Definition weight_bits : Z := 256.
Definition value_bits : Z := 448.

Definition nearby (c : real) : Q :=
  match c with Exact q => q | _ => fixed_point (round_real weight_bits 0 c) weight_bits end.
Definition doubts (c : real) : Z := b2z (negb (is_exact c)).
Definition row_doubts (r : wrow) : Z := fold_left (fun n p => n + doubts (snd p))%Z r 0%Z.

(** Each irrational number is off by at most a last place, which meets an entry of at most [size]. *)
Definition affine_map (n : nat) (rows : nat -> wrow) (biases : nat -> real) : list blur -> nat -> blur :=
  let centres := multiplier_of n (fun i => map (fun p => (fst p, nearby (snd p))) (rows i)) in
  let radii := multiplier_of n (fun i => map (fun p => (fst p, qabs (nearby (snd p)))) (rows i)) in
  let offsets := memo n (fun i => nearby (biases i)) in
  let errors := memo n (fun i => fixed_point (row_doubts (rows i) + doubts (biases i)) weight_bits) in
  fun v =>
    let (m, r) := (centres (map fst v), radii (map snd v)) in
    let size := inject_Z (fold_right (fun e top => Z.max top (qup (qabs (fst e) + snd e) 0)) 1%Z v) in
    fun i => (Qred (m i + offsets i), Qred (r i + errors i * size)).

Lemma nearby_close c : Rabs (real_value c - Q2R (nearby c)) <= IZR (doubts c) / two weight_bits.
Proof.
  destruct c as [q|f terms]; [unfold doubts; simpl; apply abs_le; lra|]. unfold nearby.
  pose proof (round_real_close weight_bits 0 (Surd f terms) true ltac:(easy) ltac:(easy)) as C%abs_le.
  rewrite fixed_point_real by easy. change (doubts _) with 1%Z. cbn [b2z] in C.
  pose proof (two_pos weight_bits ltac:(easy)). apply abs_le.
  split; apply Rmult_le_reg_r with (two weight_bits); auto; field_simplify; lra.
Qed.

Lemma affine_map_near n rows biases l v i : all_near l v ->
  near (affine_map n rows biases l i) (wdot (rows i) v + real_value (biases i)).
Proof.
  intros Near. unfold near, affine_map, memo. cbn [fst snd]. set (size := fold_right _ _ _).
  assert (Size : 1 <= IZR size /\ forall j, Rabs (v j) <= IZR size).
  { enough (1 <= IZR size /\ forall j, let e := nth j l (0, 0)%Q in
      Rabs (Q2R (fst e)) + Q2R (snd e) <= IZR size) as [? B].
    { split; [easy|]. intros j. generalize (B j) (Near j). unfold near. cbv zeta. cases; lra. }
    unfold size. clear. induction l as [|e l [? IH]]; cbn [fold_right].
    - split; [lra|]. intros []; simpl; rewrite Q2R_zero, Rabs_R0; lra.
    - rewrite max_IZR. split; [|intros [|j]];
        [now apply Rmax_Rle; left|apply Rmax_Rle; right|apply Rmax_Rle; left; apply IH].
      eapply Rle_trans; [|now apply qup_ge]. rewrite Q2R_plus, qabs_real. change (two 0) with 1. simpl. lra. }
  clearbody size. destruct Size as [One Size]. autorewrite with real.
  rewrite !multiplier_real, fixed_point_real by easy.
  rewrite plus_IZR. pose proof (nearby_close (biases i)) as B.
  pose proof (Rabs_pos (real_value (biases i) - Q2R (nearby (biases i)))).
  match goal with |- Rabs (?w + _ - (?m + _)) <= ?r + _ =>
    enough (Rabs (w - m) <= r + IZR (row_doubts (rows i)) / two weight_bits * IZR size) end.
  { assert (0 <= IZR (doubts (biases i)) / two weight_bits) by lra. rewrite abs_le in *. split; nra. }
  clear - Near Size. unfold row_doubts. rewrite <- fold_left_rev_right.
  replace (fold_right _ _ _) with (fold_right (fun p n => n + doubts (snd p))%Z 0%Z (rows i)).
  2: { rewrite fold_left_rev_right. generalize (rows i). intros r. induction r using rev_ind; [easy|].
       rewrite fold_left_app, fold_right_app. simpl. rewrite <- IHr. clear. induction r; simpl; lia. }
  induction (rows i) as [|[j c] r IH]; cbn [wdot map dot fold_right fst snd]; [apply abs_le; lra|].
  unfold reals at 1 3. rewrite (map_nth fst l (0, 0)%Q j : nth j _ 0%Q = _),
    (map_nth snd l (0, 0)%Q j : nth j _ 0%Q = _).
  pose proof (abs_mul_le _ _ _ _ (nearby_close c) (Size j)).
  pose proof (abs_mul_le (Q2R (nearby c)) _ _ _ (Rle_refl _) (Near j)). rewrite plus_IZR, qabs_real.
  rewrite abs_le in *. lra.
Qed.

(** * Activations *)

Definition spanning (lo hi : Z) : blur :=
  (fixed_point (lo + hi) (value_bits + 1), fixed_point (hi - lo) (value_bits + 1)).
Definition lower_end (e : blur) : Z := qdown (fst e - snd e) value_bits.
Definition upper_end (e : blur) : Z := qup (fst e + snd e) value_bits.

(** Exact numbers would double in length with each square, and grow needlessly where they have a radius anyway. *)
Definition shortened (keep : bool) (e : blur) : blur := if keep then e else spanning (lower_end e) (upper_end e).

Definition through (A : answers) (f : activation) (e : blur) : result blur :=
  let (m, r) := e in
  match f with
  | Identity => Ok (shortened (vanishes r) e)
  | Relu => Ok (if Qle_bool (m + r) 0 then (0, 0)%Q else shortened (vanishes r) (qmax m 0, r))
  | Smooth Square =>
      require Qle_bool (qabs m + r) (inject_Z (Z.shiftl 1 500)) else "a square is too large at a point";
      Ok (shortened (vanishes r && (Z.log2 (Zpos (Qden m)) <=? value_bits)%Z) (m * m, r * (2 * qabs m + r))%Q)
  | Smooth c =>
      match value_range A c value_bits (lower_end e) (upper_end e) with
      | Some (lo, hi) => Ok (spanning lo hi)
      | None => Rejected "a smooth unit is undefined or too large at a point"
      end
  end.

Lemma ends_enclose e v : near e v -> IZR (lower_end e) <= v * two value_bits <= IZR (upper_end e).
Proof.
  intros N%abs_le. pose proof (qdown_spec (fst e - snd e) value_bits ltac:(easy)) as [L _].
  pose proof (qup_ge (fst e + snd e) value_bits ltac:(easy)) as U. pose proof (two_pos value_bits ltac:(easy)).
  fold (lower_end e) in L. fold (upper_end e) in U. rewrite Q2R_minus in L. rewrite Q2R_plus in U. split; nra.
Qed.

Lemma spanning_near lo hi v : IZR lo <= v * two value_bits <= IZR hi -> near (spanning lo hi) v.
Proof.
  intros B. pose proof (two_pos value_bits ltac:(easy)). unfold near, spanning. cbn [fst snd].
  rewrite !fixed_point_real, two_plus, plus_IZR, minus_IZR by easy. change (two 1) with 2. apply abs_le.
  split; apply Rmult_le_reg_r with (two value_bits); auto; field_simplify; lra.
Qed.

Lemma shortened_near keep e v : near e v -> near (shortened keep e) v.
Proof. destruct keep; [easy|]. now intros ?%ends_enclose%spanning_near. Qed.

Lemma through_near A f e e' v : true_answers A -> through A f e = Ok e' -> near e v -> near e' (activated f v).
Proof.
  intros True H N. destruct e as [m r].
  assert (Curve : forall c why,
    match value_range A c value_bits (lower_end (m, r)) (upper_end (m, r)) with
    | Some (lo, hi) => Ok (spanning lo hi) | None => Rejected why end = Ok e' -> near e' (curve_value c v)).
  { intros c why. destruct (value_range _ _ _ _ _) as [[lo hi]|] eqn:E; [|easy]. intros [= <-].
    apply spanning_near. eapply (value_range_true A True); [|exact E|now apply ends_enclose]. easy. }
  destruct f as [| |[]]; try exact (Curve _ _ H); clear Curve; cbn [through] in H; [| |step H as _]; injection H as <-.
  - now apply shortened_near.
  - destruct (qle_spec (m + r) 0); [|apply shortened_near]; unfold near in *; cbn [fst snd activated] in *;
      rewrite ?qmax_real; autorewrite with real in *; cases; lra.
  - apply shortened_near. unfold near in *. cbn [fst snd activated curve_value] in *. autorewrite with real.
    rewrite qabs_real, (Q2R_inject 2 : Q2R 2 = 2). replace (v * v - _) with ((v - Q2R m) * (v + Q2R m)) by lra.
    apply abs_mul_le; [easy|cases; lra].
Qed.

(** * The network *)

(** The first k layers, with the biases b. Bind [evaluator A net b k] once for many points. *)
Fixpoint evaluator (A : answers) (net : network) (b : nat -> nat -> real) (k : nat) : list Q -> result (list blur) :=
  match k with
  | O => fun x => Ok (map (fun q => (q, 0%Q)) x)
  | S k =>
      let (before, L) := (evaluator A net b k, layer_at net k) in
      let step := affine_map (neurons L) (incoming L) (b k) in
      fun x => do a <- before x; let z := step a in each (fun i => through A (applies L i) (z i)) (seq 0 (neurons L))
  end.

Lemma each_nth {B} (f : nat -> result B) n l d i : each f (seq 0 n) = Ok l ->
  if (i <? n)%nat then f i = Ok (nth i l d) else nth i l d = d.
Proof.
  intros E%each_ok. change (f i) with (f (0 + i)%nat). revert l i E. generalize O.
  induction n; intros k l i E; inversion E as [|? ? ? ? F E']; subst; destruct i; try easy.
  - now rewrite Nat.add_0_r.
  - rewrite Nat.add_succ_r. apply (IHn _ _ i E').
Qed.

Theorem evaluator_near A net b x : true_answers A -> forall k l, evaluator A net b k x = Ok l ->
  all_near l (run net (fun k i => real_value (b k i)) (reals x) k).
Proof.
  intros True. induction k; intros l H i; cbn [evaluator run] in *.
  - injection H as <-. rewrite (map_nth (fun q => (q, 0%Q)) x 0%Q). apply abs_le. unfold reals. simpl. rewrite Q2R_zero.
    lra.
  - step H as a Before%IHk. apply (each_nth _ _ _ (0, 0)%Q i) in H. destruct (i <? _)%nat.
    + now apply (through_near _ _ _ _ _ True H), affine_map_near.
    + rewrite H. apply abs_le. simpl. rewrite Q2R_zero. lra.
Qed.
