(** The linear and interval leaves, from the enclosures of the Jacobian's rows: zonotope.py's `bounds`. *)

From Lip Require Export Rules.Enclosures Rules.Spectral Rules.Convexity.

Section Bounds.
  Local Open Scope Z_scope.
  Variables (P : problem) (G : goal).

  Definition zleeway (n : nat) (E : enclosure) (y : nat -> Z) : Z :=
    ztotal (fun g => Z.abs (zinner n g y)) (noises E) + zsum n (fun i => radius E i * Z.abs (y i)).

  (** At least the output norm of a vector of non-negative integers. *)
  Definition gather (by_row : nat -> Z) : Z :=
    match norm_out P with
    | Linf => zmax (count G) by_row
    | L1 => zsum (count G) by_row
    | L2 => Z.sqrt_up (zsum (count G) (fun r => let b := by_row r in b * b))
    end.

  Fixpoint over_vertices (f : (nat -> Z) -> Z) (free : list nat) (v : nat -> Z) : Z :=
    match free with
    | [] => f v
    | i :: rest => Z.max (over_vertices f rest (set v i 1)) (over_vertices f rest (set v i (-1)))
    end.

  Definition sum_of_magnitudes (n : nat) (E : enclosure) : Z :=
    let s := memo n (spread E) in
    let c := centre E in
    let k := memo n (fun i => Z.shiftl (c i) (bits P) / Z.max (Z.max (Z.abs (c i)) (s i)) 1) in
    let gap i x := Z.shiftl (Z.abs x) (bits P) - k i * x in
    up (zsum n (fun i => k i * c i + Z.max (gap i (c i - s i)) (gap i (c i + s i))) + zleeway n E k) (bits P).

  Definition euclidean (n : nat) (E : enclosure) : Z :=
    Z.sqrt_up (zsum n (fun i => let s := spread E i in centre E i * centre E i + s * s) + 2 * zleeway n E (centre E)).

  Definition is_kind (a b : norm_kind) : bool :=
    match a, b with Linf, Linf | L2, L2 | L1, L1 => true | _, _ => false end.

  Definition enclosed_bound (rows : nat -> enclosure) : Z :=
    let n := dimension P in
    let free := filter (fun i => if fixed G i then false else true) (seq 0 n) in
    let separate := is_kind (norm_out P) Linf || (count G =? 1)%nat in
    if is_kind (norm_in P) L2 then
      let plain := gather (fun r => euclidean n (rows r)) in
      if negb separate && is_kind (norm_out P) L2 && ((count G <=? 64)%nat || (n <=? 64)%nat)
      then Z.min plain (spectral (count G) n (fun r => centre (rows r)) + spectral (count G) n (fun r =>
        spread (rows r)))
      else plain
    else if is_kind (norm_in P) L1 && (0 <? length free)%nat
      then zmax n (fun i => gather (fun r => magnitude (rows r) i))
    else if (length free <=? if separate then 5 else 10)%nat then
      over_vertices (fun v => let v := memo n v in
                              gather (fun r => Z.abs (zinner n (centre (rows r)) v) + zleeway n (rows r) v))
                    free (fun i => match fixed G i with Some v => v | None => 0 end)
    else gather (fun r => sum_of_magnitudes n (rows r)).

  Definition is_empty (X : region) : bool :=
    some (S (depth P)) (fun k => some (width P k) (fun i => ranged P k i && (high (X k i) <? low (X k i)))).

  Definition linear_leaf (symbols : bool) (X : region) : Q :=
    fixed_point (if (dimension P =? 0)%nat || is_empty X then 0
                 else enclosed_bound (memo (count G) (gradient P symbols G X))) (bits P).
End Bounds.

Lemma is_kind_spec a b : reflect (a = b) (is_kind a b).
Proof. destruct a, b; now constructor. Qed.

Lemma zinner_real n g y : IZR (zinner n g y) = inner n g (fun i => IZR (y i)).
Proof. unfold zinner. rewrite zsum_real. apply sum_ext. intros. apply mult_IZR. Qed.

Lemma zleeway_real n E y : IZR (zleeway n E y) = leeway n E (fun i => IZR (y i)).
Proof.
  unfold zleeway, leeway. autorewrite with real. f_equal.
  - f_equal. extensionality g. now rewrite abs_IZR, zinner_real.
  - apply sum_ext. intros. now autorewrite with real.
Qed.

Lemma gather_bounds P G o b : (forall r, (r < count G)%nat -> Rabs (o r) <= IZR (b r)) ->
  norm (norm_out P) (count G) o <= IZR (gather P G b).
Proof.
  intros H. unfold gather. destruct (norm_out P).
  - apply norm_inf_le. split; [apply IZR_le, zmax_nonneg|]. intros r Hr. eapply Rle_trans; [auto|].
    now apply IZR_le, zmax_ge.
  - apply norm_two_le. split; [|eapply Rle_trans]; try apply sqrt_up_spec. rewrite zsum_real. apply sum_le.
    intros r Hr%H. rewrite mult_IZR. revert Hr. cases; nra.
  - rewrite zsum_real. now apply sum_le.
Qed.

Lemma vertices_bound n N f : convex n N -> (forall v, N (fun i => IZR (v i)) <= IZR (f v)) -> forall free v t,
  (forall i, In i free -> Rabs (t i) <= 1) -> (forall i, (i < n)%nat -> ~ In i free -> t i = IZR (v i)) ->
  N t <= IZR (over_vertices f free v).
Proof.
  intros C F. induction free as [|i free IH]; intros v t B E; simpl.
  { apply (convex_ext n N (fun i => IZR (v i))); auto. }
  assert (Side : forall c, Rabs (IZR c) <= 1 -> N (set t i (IZR c)) <= IZR (over_vertices f free (set v i c))).
  { intros c Hc. apply IH; intros j; unfold set; destruct (Nat.eqb_spec j i); auto with datatypes.
    intros. apply E; [easy|]. intros []; congruence. }
  rewrite max_IZR. apply (convex_side n N t i _ C); [auto with datatypes|..]; (eapply Rle_trans; [apply Side|]); cases;
    lra.
Qed.

Section Row.
  Variables (n : nat) (E : enclosure) (delta : vector).
  Hypothesis D : deviates n E delta.
  Let g i := IZR (centre E i) + delta i.

  Lemma euclidean_bounds : norm L2 n g <= IZR (euclidean n E).
  Proof.
    apply norm_two_le. split; [|eapply Rle_trans]; try apply sqrt_up_spec.
    rewrite plus_IZR, mult_IZR, zleeway_real, zsum_real. pose proof (D (fun i => IZR (centre E i))) as B.
    apply abs_le in B.
    eapply Rle_trans; [|apply Rplus_le_compat_l, Rmult_le_compat_l, B; lra]. one_sum. apply sum_le.
    intros i Hi%(deviation_spread n E delta i D)%abs_le. unfold g. autorewrite with real. nra.
  Qed.

  Lemma magnitudes_bound P : (0 <= bits P)%Z -> norm L1 n g <= IZR (sum_of_magnitudes P n E).
  Proof.
    intros Bits. pose proof (two_pos _ Bits). apply Rmult_le_reg_r with (two (bits P)); [easy|].
    eapply Rle_trans; [|now apply up_ge]. unfold memo. rewrite plus_IZR, zleeway_real, zsum_real.
    match goal with |- _ <= _ + leeway _ _ ?y => pose proof (D y) as B end. apply abs_le in B.
    eapply Rle_trans; [|apply Rplus_le_compat_l, B]. simpl norm. one_sum. apply sum_le.
    intros i Hi%(deviation_spread n E delta i D)%abs_le. unfold g.
    generalize (Z.shiftl (centre E i) (bits P) / Z.max (Z.max (Z.abs (centre E i)) (spread E i)) 1)%Z.
    intros k. autorewrite with real. clear B. revert Hi H.
    generalize (IZR (centre E i)) (IZR (spread E i)) (delta i) (two (bits P)) (IZR k).
    clear. intros c s d u k ? ?.
    assert (Line : forall v, Rabs v <= u ->
      v * (c + d) - k * (c + d) <= Rmax (Rabs (c - s) * u - k * (c - s)) (Rabs (c + s) * u - k * (c + s))).
    { intros v Hv. pose proof (mul_le_abs (c - s) v u Hv). pose proof (mul_le_abs (c + s) v u Hv).
      destruct (Rle_dec k v); [eapply Rle_trans; [|apply Rmax_r]|eapply Rle_trans; [|apply Rmax_l]]; nra. }
    pose proof (Line u ltac:(cases; lra)). pose proof (Line (- u) ltac:(cases; lra)).
    unfold Rabs at 1. destruct (Rcase_abs (c + d)); lra.
  Qed.
End Row.

Lemma finite_choice {A} (a : A) (Q : nat -> A -> Prop) n : (forall i, exists x, Q i x) ->
  exists f, forall i, (i < n)%nat -> Q i (f i).
Proof.
  intros H. induction n as [|n [f F]]; [exists (fun _ => a); lia|]. destruct (H n) as [x ?]. exists (set f n x).
  intros i ?. unfold set. destruct (Nat.eqb_spec i n) as [->|]; [easy|apply F; lia].
Qed.

Lemma enclosed_bounds P G rows delta t : (0 <= bits P)%Z -> (0 < dimension P)%nat -> in_face P G t ->
  (forall r, (r < count G)%nat -> deviates (dimension P) (rows r) (delta r)) ->
  norm (norm_out P) (count G) (fun r => sum (dimension P) (fun i => (IZR (centre (rows r) i) + delta r i) * t i))
  <= IZR (enclosed_bound P G rows).
Proof.
  intros Bits Hn [Ball Fixed] D. unfold enclosed_bound. set (n := dimension P) in *.
  set (N t := norm (norm_out P) (count G) (fun r => sum n (fun i => (IZR (centre (rows r) i) + delta r i) * t i))).
  change (norm _ _ _) with (N t).
  assert (C : convex n N).
  { intros u v w l b Hl E. apply norm_convex with l; [easy|]. intros r _. one_sum. apply sum_ext. intros i ->%E. lra. }
  assert (Cube : forall i, (i < n)%nat -> Rabs (t i) <= 1) by (intros; eapply Rle_trans; [apply norm_entry|]; eauto).
  destruct (is_kind_spec (norm_in P) L2) as [K|_]; [rewrite K in Ball|].
  { assert (Plain : N t <= IZR (gather P G (fun r => euclidean n (rows r)))).
    { apply gather_bounds. intros r Hr. pose proof (euclidean_bounds _ _ _ (D r Hr)) as B.
      set (g i := IZR (centre (rows r) i) + delta r i) in B. pose proof (norm_nonneg L2 n g).
      eapply Rle_trans; [apply (sum_abs_le n _ (fun i => Rabs (g i) * Rabs (t i))); intros; apply abs_mul_le;
        apply Rle_refl|].
      eapply Rle_trans; [apply cauchy_schwarz|]. rewrite <- Rmult_1_r.
      apply Rmult_le_compat; try apply norm_nonneg; (eapply Rle_trans; [|eassumption]); apply norm_monotone; intros;
        rewrite Rabs_Rabsolu; lra. }
    destruct (is_kind_spec (norm_out P) L2) as [O|]; [|now rewrite andb_false_r]. destruct (_ && _); [|easy].
    rewrite min_IZR, plus_IZR. apply Rmin_glb; [easy|]. unfold N. rewrite O.
    apply (stretches_norm _ _ (fun r i => IZR (centre (rows r) i) + delta r i));
      [|apply Rplus_le_le_0_compat; apply spectral_nonneg|easy].
    rewrite <- Rmult_1_r. eapply (stretches_sum _ _ _ delta); [lra| |apply spectral_bounds|]; [intros; simpl; lra|].
    eapply stretches_dominated; [|apply spectral_bounds]. intros. apply (deviation_spread n); auto. }
  destruct (is_kind (norm_in P) L1 && _) eqn:K.
  { destruct (is_kind_spec (norm_in P) L1) as [K1|]; [rewrite K1 in Ball|easy]. apply (convex_cross n); auto.
    intros i Hi.
    split; (eapply Rle_trans; [|apply IZR_le, zmax_ge, Hi]); apply gather_bounds; intros r Hr;
      unfold axis, set, magnitude;
      rewrite (sum_single n _ i Hi), Nat.eqb_refl, plus_IZR, abs_IZR by (intros ? _ ->%Nat.eqb_neq; lra);
      generalize (deviation_spread n _ _ i (D r Hr) Hi); cases; lra. }
  destruct (_ <=? _)%nat.
  - apply (vertices_bound n); auto.
    + intros v. apply gather_bounds. intros r Hr. unfold memo. rewrite plus_IZR, abs_IZR, zinner_real, zleeway_real.
      eapply Rle_trans; [|apply Rplus_le_compat_l, (D r Hr)]. eapply Rle_trans; [|apply Rabs_triang].
      right. f_equal. unfold inner. one_sum. apply sum_ext. intros; lra.
    + intros i [?%in_seq _]%filter_In. apply Cube. lia.
    + intros i Hi No. destruct (fixed G i) eqn:F; [auto|]. destruct No. apply filter_In. rewrite F, in_seq.
      split; [lia|easy].
  - apply gather_bounds. intros r Hr. eapply Rle_trans; [|apply (magnitudes_bound _ _ _ (D r Hr) P Bits)].
    apply sum_abs_le.
    intros i Hi. rewrite <- Rmult_1_r. apply abs_mul_le; auto using Rle_refl.
Qed.

Theorem linear_leaf_sound P G symbols X : well_formed P -> bounded_by P G X (Q2R (linear_leaf P G symbols X)).
Proof.
  intros WF s L. assert (Bits : (0 <= bits P)%Z) by (destruct WF; lia). pose proof (two_pos _ Bits).
  destruct (finite_choice (fun _ => 0) _ (count G) (fun r =>
    enclosed_gradient _ _ _ _ (gradient_encloses P WF symbols G X s r L)))
    as [delta D].
  unfold linear_leaf. rewrite fixed_point_real by easy. eapply Rle_trans; [apply goal_norm|].
  eapply Rle_trans; [apply (norm_scaled _ _ (/ two (bits P)) _ (fun r => sum (dimension P)
                              (fun i => (IZR (centre (gradient P symbols G X r) i) + delta r i) * st s i)))|].
  { now apply Rlt_le, Rinv_0_lt_compat. }
  { intros r [_ <-]%D. field. lra. }
  rewrite Rmult_comm. apply Rmult_le_compat_r; [now apply Rlt_le, Rinv_0_lt_compat|].
  destruct (Nat.eqb_spec (dimension P) 0) as [->|]; [|destruct (is_empty P X) eqn:E]; simpl orb; cbv iota.
  - eapply Rle_trans; [apply (norm_scaled _ _ 0 _ (fun _ => 0)); simpl; intros|]; lra.
  - apply some_true in E as (k & Hk & (i & Hi & [R ?%Z.ltb_lt%IZR_lt]%andb_true_iff)%some_true).
    destruct (z_range P G X s L k i); [split; lia|easy|lra].
  - apply enclosed_bounds; [easy|lia|apply L|]. intros. now apply D.
Qed.

Definition zonotope_leaf (symbols : bool) : leaf := fun P G X node =>
  do _ <- record node ["rule"%string] []; Ok (linear_leaf P G symbols X).

Theorem zonotope_leaf_sound symbols : sound_leaf (zonotope_leaf symbols).
Proof. intros P G X node bound WF H. step H as _ _. injection H as <-. now apply linear_leaf_sound. Qed.
