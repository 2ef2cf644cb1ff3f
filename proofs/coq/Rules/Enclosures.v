(** An enclosure of one row of the Jacobian, from the outputs back to the directions: zonotope.py's `gradients`.

    The proof follows one tangent v, and keeps  |value - centre·v| <= Σ |noise·v| + radius·|v|. *)

From Lip Require Export Base.Problem.

Record enclosure := { centre : nat -> Z; radius : nat -> Z; noises : list (nat -> Z) }.

Fixpoint ztotal {A} (f : A -> Z) (l : list A) : Z := match l with [] => 0%Z | a :: rest => (f a + ztotal f rest)%Z end.
Fixpoint total {A} (f : A -> R) (l : list A) : R := match l with [] => 0 | a :: rest => f a + total f rest end.

Definition spread (E : enclosure) (i : nat) : Z := (ztotal (fun g => Z.abs (g i)) (noises E) + radius E i)%Z.
Definition magnitude (E : enclosure) (i : nat) : Z := (Z.abs (centre E i) + spread E i)%Z.

Section Steps.
  Local Open Scope Z_scope.
  Variable P : problem.

  (** Turn the radius into a noise row at each of the given places. *)
  Definition spawn (n : nat) (chosen : nat -> bool) (E : enclosure) : enclosure :=
    {| centre := centre E;
       radius := memo n (fun i => if chosen i then 0 else radius E i);
       noises := map (fun i => set (fun _ => 0) i (radius E i)) (filter chosen (seq 0 n)) ++ noises E |}.

  Definition middle (r : range) : Z := down (least r + most r) 1.

  Definition doubt (layer : nat -> range) (E : enclosure) (i : nat) : Z :=
    let gap := most (layer i) - middle (layer i) in if gap =? 0 then 0 else up (magnitude E i * gap) (bits P).

  Definition through_slopes (n : nat) (layer : nat -> range) (E : enclosure) : enclosure :=
    let mid := memo n (fun i => middle (layer i)) in
    let times g := memo n (fun i => down (g i * mid i) (bits P)) in
    let lost g i := b2z (loses (g i * mid i) (bits P)) in
    {| centre := times (centre E);
       radius := memo n (fun i => up (radius E i * Z.abs (mid i)) (bits P) + doubt layer E i
                                  + lost (centre E) i + ztotal (fun g => lost g i) (noises E));
       noises := map times (noises E) |}.

  Definition through_weights (k : nat) (E : enclosure) : enclosure :=
    let (n, m) := (fan_in P k, width P k) in
    let A := maps P k in
    let exact g := vecmat n m g (mweight A) in
    let round g := memo n (fun j => down (g j) (bits P)) in
    let c := exact (centre E) in
    let gs := map exact (noises E) in
    let carried := vecmat n m (radius E) (mabs A) in
    let misread := zsum m (fun i => if inexact A i then magnitude E i else 0) in
    let lost := ztotal (fun g => b2z (some n (fun j => loses (g j) (bits P)))) gs in
    {| centre := round c;
       radius := memo n (fun j => up (carried j + misread) (bits P) + lost + b2z (loses (c j) (bits P)));
       noises := map round gs |}.

  Definition through_layer (symbols : bool) (X : region) (k : nat) (E : enclosure) : enclosure :=
    let sloped := through_slopes (width P k) (X k) E in
    through_weights k (spawn (width P k) (memo (width P k) (fun i => symbols && negb (doubt (X k) E i =? 0))) sloped).

  Fixpoint pull_back (symbols : bool) (X : region) (k : nat) (E : enclosure) : enclosure :=
    let E := through_layer symbols X k E in match k with O => E | S k => pull_back symbols X k E end.

  Definition gradient (symbols : bool) (G : goal) (X : region) (r : nat) : enclosure :=
    pull_back symbols X (depth P)
      {| centre := memo (width P (depth P)) (fun i => Z.shiftl (goal_row G r i) (bits P)); radius := fun _ => 0;
        noises := [] |}.
End Steps.

Lemma ztotal_real {A} (f : A -> Z) l : IZR (ztotal f l) = total (fun a => IZR (f a)) l.
Proof. induction l; simpl; [easy|]. now rewrite plus_IZR, IHl. Qed.
#[export] Hint Rewrite @ztotal_real : real.

Lemma total_le {A} (f g : A -> R) l : (forall a, f a <= g a) -> total f l <= total g l.
Proof. intros H. induction l; simpl; [lra|]. specialize (H a). lra. Qed.

Lemma total_nonneg {A} (f : A -> R) l : (forall a, 0 <= f a) -> 0 <= total f l.
Proof. intros H. induction l; simpl; [lra|]. specialize (H a). lra. Qed.

Lemma total_app {A} (f : A -> R) l m : total f (l ++ m) = total f l + total f m.
Proof. induction l; simpl; lra. Qed.

Lemma total_map {A B} (f : B -> R) (g : A -> B) l : total f (map g l) = total (fun a => f (g a)) l.
Proof. induction l; simpl; congruence. Qed.

Lemma total_filter f p n : total f (filter p (seq 0 n)) = sum n (fun i => if p i then f i else 0).
Proof. induction n; [easy|]. rewrite seq_S, filter_app, total_app, IHn. simpl. destruct (p n); simpl; lra. Qed.

Definition inner (n : nat) (g : nat -> Z) (v : vector) : R := sum n (fun i => IZR (g i) * v i).
Definition weighed (n : nat) (g : nat -> Z) (v : vector) : R := sum n (fun i => IZR (g i) * Rabs (v i)).

Definition leeway (n : nat) (E : enclosure) (v : vector) : R :=
  total (fun g => Rabs (inner n g v)) (noises E) + weighed n (radius E) v.

Definition encloses (n : nat) (E : enclosure) (v : vector) (value : R) : Prop :=
  (forall i, (i < n)%nat -> 0 <= IZR (radius E i)) /\ Rabs (value - inner n (centre E) v) <= leeway n E v.

Lemma inner_single n g v i : (i < n)%nat -> (forall j, j <> i -> IZR (g j) * v j = 0) -> inner n g v = IZR (g i) * v i.
Proof. intros. unfold inner. apply (sum_single n (fun i => IZR (g i) * v i)); auto. Qed.

Lemma spread_nonneg E i : 0 <= IZR (radius E i) -> 0 <= IZR (spread E i).
Proof.
  unfold spread. autorewrite with real. enough (0 <= total (fun g => IZR (Z.abs (g i))) (noises E)) by lra.
  apply total_nonneg. intros. apply IZR_le. lia.
Qed.

Lemma spawn_encloses n chosen E v value : encloses n E v value -> encloses n (spawn n chosen E) v value.
Proof.
  intros [R H]. split; simpl; unfold memo; [intros i ?%R; destruct (chosen i); lra|].
  eapply Rle_trans; [apply H|]. unfold leeway. simpl. rewrite total_app, total_map, total_filter.
  match goal with |- _ + ?w <= ?s + _ + ?w' => enough (w <= s + w') by lra end.
  unfold weighed, memo. rewrite <- sum_plus. apply sum_le. intros i Hi. destruct (chosen i); [|lra].
  unfold set. rewrite (inner_single n _ v i Hi), Nat.eqb_refl; [cases; nra|]. intros j ->%Nat.eqb_neq. lra.
Qed.

(** If each row g turns into [f g] at a cost of [cost g], so do the noise rows together. *)
Lemma noises_move {A} (before after cost : A -> R) l : (forall g, Rabs (before g - after g) <= cost g) ->
  total (fun g => Rabs (before g)) l <= total (fun g => Rabs (after g)) l + total cost l.
Proof. intros H. induction l; simpl; [lra|]. specialize (H a). revert H. cases; lra. Qed.

Section Soundness.
  Variable P : problem.
  Hypothesis WF : well_formed P.
  Local Notation u := (two (bits P)).

  Let Bits : (0 <= bits P)%Z. Proof. destruct WF. lia. Qed.
  Let Positive := two_pos _ Bits.

  Lemma up_nonneg x : 0 <= IZR x -> 0 <= IZR (up x (bits P)).
  Proof. pose proof (up_ge x _ Bits). nra. Qed.

  Lemma slopes_enclose n layer E (s w e : vector) value :
    (forall i, (i < n)%nat -> e i = s i * w i /\ IZR (least (layer i)) <= s i * u <= IZR (most (layer i))) ->
    encloses n E e value -> encloses n (through_slopes P n layer E) w value.
  Proof.
    intros S [R H]. set (mid i := middle (layer i)). set (gap i := IZR (most (layer i) - mid i) / u).
    set (lost g i := IZR (b2z (loses (g i * mid i) (bits P)))).
    assert (Gap : forall i, gap i * u = IZR (most (layer i)) - IZR (mid i))
      by (intros; unfold gap; rewrite minus_IZR; field; lra).
    assert (Near : forall i, (i < n)%nat -> Rabs (s i * u - IZR (mid i)) <= gap i * u).
    { intros i [_ ?]%S. pose proof (down_le (least (layer i) + most (layer i)) 1 ltac:(easy)) as D.
      rewrite plus_IZR in D. change (two 1) with 2 in D. rewrite Gap. apply abs_le. unfold mid, middle. lra. }
    assert (Doubt : forall i, IZR (magnitude E i) * gap i <= IZR (doubt P layer E i)).
    { intros i. apply Rmult_le_reg_r with u; [easy|]. rewrite Rmult_assoc, Gap, <- minus_IZR. unfold doubt.
      fold (mid i).
      destruct (Z.eqb_spec (most (layer i) - mid i) 0) as [->|]; [lra|]. rewrite <- mult_IZR. now apply up_ge. }
    set (cost g := sum n (fun i => (Rabs (IZR (g i)) * gap i + lost g i) * Rabs (w i))).
    assert (Row : forall g, Rabs (inner n g e - inner n (fun i => down (g i * mid i) (bits P)) w) <= cost g).
    { intros g. unfold inner. rewrite <- sum_minus. apply sum_abs_le. intros i Hi. destruct (S i Hi) as [-> _].
      rewrite <- Rmult_assoc, <- Rmult_minus_distr_r. apply abs_mul_le; [|lra].
      pose proof (down_spec (g i * mid i) _ Bits) as D. rewrite mult_IZR in D. fold (lost g i) in D.
      pose proof (abs_mul_le (IZR (g i)) _ _ _ (Rle_refl _) (Near i Hi)) as M. rewrite abs_le in *. split; nra. }
    assert (Costs : forall l, total cost l = sum n (fun i =>
      (total (fun g => IZR (Z.abs (g i))) l * gap i + total (fun g => lost g i) l) * Rabs (w i))).
    { induction l; simpl; [rewrite sum_zero; intros; lra|]. rewrite IHl. unfold cost. one_sum. apply sum_ext. intros.
      rewrite abs_IZR. lra. }
    split.
    - intros i Hi. simpl. unfold memo. autorewrite with real. specialize (Doubt i). specialize (Near i Hi).
      pose proof (spread_nonneg E i (R i Hi)). unfold magnitude in Doubt. autorewrite with real in Doubt.
      assert (0 <= gap i) by (revert Near; cases; nra).
      repeat apply Rplus_le_le_0_compat; [| |apply b2z_range|apply total_nonneg; intros; apply b2z_range].
      + apply up_nonneg. autorewrite with real. apply Rmult_le_pos; auto using Rabs_pos.
      + pose proof (Rabs_pos (IZR (centre E i))). nra.
    - pose proof (noises_move _ _ _ (noises E) Row) as N. pose proof (Row (centre E)) as C.
      unfold leeway in *. cbn [through_slopes centre noises]. rewrite total_map. unfold memo. fold mid.
      enough (weighed n (radius E) e + total cost (noises E) + cost (centre E)
        <= weighed n (radius (through_slopes P n layer E)) w)
        by (unfold mid in *; rewrite abs_le in *; lra).
      rewrite Costs. unfold weighed, cost. one_sum. apply sum_le. intros i Hi. destruct (S i Hi) as [-> _].
      rewrite Rabs_mult, <- Rmult_assoc, <- !Rmult_plus_distr_r. apply Rmult_le_compat_r; [apply Rabs_pos|].
      simpl. unfold memo, lost. fold (mid i). specialize (Doubt i). unfold magnitude, spread in Doubt.
      pose proof (up_ge (radius E i * Z.abs (mid i)) _ Bits) as Up. autorewrite with real in *.
      enough (IZR (radius E i) * Rabs (s i)
        <= IZR (up (radius E i * Z.abs (mid i)) (bits P)) + IZR (radius E i) * gap i) by lra.
      assert (Rabs (s i) * u <= Rabs (IZR (mid i)) + gap i * u) by (generalize (Near i Hi); cases; nra).
      specialize (R i Hi). apply Rmult_le_reg_r with u; [easy|]. nra.
  Qed.

  Lemma weights_enclose k E (w v : vector) value : (k <= depth P)%nat ->
    (forall i, (i < width P k)%nat -> w i = wdot (weight P k i) v) ->
    encloses (width P k) E w value -> encloses (fan_in P k) (through_weights P k E) v value.
  Proof.
    intros Hk W [R H]. unfold through_weights. rewrite (maps_rounded P WF). cbv beta zeta.
    set (n := fan_in P k). set (m := width P k) in *. set (A := rounded P (bits P) k).
    set (size := sum n (fun j => Rabs (v j))). assert (Size : 0 <= size) by apply magnitudes_nonneg.
    set (bad i := IZR (b2z (inexact A i))).
    assert (Err : forall i, (i < m)%nat -> Rabs (u * w i - rdot (mweight A i) v) <= bad i * size).
    { intros i Hi. rewrite W by easy. now apply rounded_weight. }
    set (exact g := vecmat n m g (mweight A)).
    set (misread g := sum m (fun i => Rabs (IZR (g i)) * bad i)).
    assert (Row : forall g (lost : nat -> bool), (forall j, (j < n)%nat -> loses (exact g j) (bits P) = true ->
      lost j = true) ->
      Rabs (inner m g w - inner n (fun j => down (exact g j) (bits P)) v)
        <= misread g * size / u + weighed n (fun j => b2z (lost j)) v).
    { intros g lost L.
      assert (B1 : Rabs (u * inner m g w - inner n (exact g) v) <= misread g * size).
      { unfold inner, exact, misread. rewrite vecmat_real by (intros; now apply rounded_ascends).
        one_sum. apply sum_abs_le. intros i Hi%Err. apply (abs_mul_le (IZR (g i)) _ _ _ (Rle_refl _)) in Hi.
        rewrite abs_le in *. lra. }
      assert (B2 : Rabs (inner n (exact g) v - u * inner n (fun j => down (exact g j) (bits P)) v)
        <= u * weighed n (fun j => b2z (lost j)) v).
      { unfold inner, weighed. one_sum. apply sum_abs_le. intros j Hj. pose proof (down_spec (exact g j) _ Bits).
        specialize (L j Hj).
        destruct (loses _ _); [rewrite L by easy|destruct (lost j)]; simpl in *; cases; nra. }
      assert (misread g * size / u * u = misread g * size) by (field; lra). rewrite abs_le in *. split; nra. }
    set (carried := vecmat n m (radius E) (mabs A)).
    assert (Carried : forall y, inner n carried y = sum m (fun i => IZR (radius E i) * rdot (mabs A i) y))
      by (intros; apply vecmat_real; intros; now apply rounded_abs_ascends).
    assert (Rad : u * weighed m (radius E) w <= weighed n carried v + misread (radius E) * size).
    { change (weighed n carried v) with (inner n carried (fun j => Rabs (v j))). rewrite Carried.
      unfold weighed, misread.
      one_sum. apply sum_le. intros i Hi. specialize (R i Hi). rewrite (Rabs_pos_eq (IZR _)) by easy.
      pose proof (rounded_abs P (bits P) k i WF Bits (conj Hk Hi) v _ (fun j _ => Rle_refl _)) as B. fold A in B.
      assert (u * Rabs (w i) <= rdot (mabs A i) (fun j => Rabs (v j)) + bad i * size); [|nra].
      generalize (Err i Hi). rewrite abs_le in *. cases; nra. }
    set (all := zsum m _). set (lost := ztotal _ _).
    assert (All : IZR all = misread (centre E) + total misread (noises E) + misread (radius E)).
    { assert (T : forall l, total misread l = sum m (fun i => total (fun g => IZR (Z.abs (g i))) l * bad i)).
      { induction l; simpl; [rewrite sum_zero; intros; lra|]. rewrite IHl. unfold misread. one_sum. apply sum_ext.
        intros. rewrite abs_IZR. lra. }
      unfold all. rewrite zsum_real, T. unfold misread. one_sum. apply sum_ext. intros i Hi%R.
      rewrite (Rabs_pos_eq _ Hi).
      unfold bad, magnitude, spread. destruct (inexact A i); simpl; autorewrite with real; lra. }
    assert (Misread : forall g, 0 <= misread g).
    { intros. apply sum_nonneg. intros. apply Rmult_le_pos; [apply Rabs_pos|apply b2z_range]. }
    split; cbn [centre radius noises]; unfold memo.
    - intros j Hj. rewrite !plus_IZR. repeat apply Rplus_le_le_0_compat; [apply up_nonneg| |apply b2z_range].
      2: { unfold lost. rewrite ztotal_real. apply total_nonneg. intros; apply b2z_range. }
      rewrite plus_IZR, All. repeat apply Rplus_le_le_0_compat; auto using total_nonneg.
      specialize (Carried (set (fun _ => 0) j 1)). unfold set in Carried.
      rewrite (inner_single _ _ _ j Hj), Nat.eqb_refl, Rmult_1_r in Carried by (intros ? ->%Nat.eqb_neq; lra).
      rewrite Carried. apply sum_nonneg. intros i Hi. apply Rmult_le_pos; [auto|].
      eapply Rle_trans; [apply Rabs_pos|]. apply (rounded_abs P (bits P) k i WF Bits (conj Hk Hi) (fun _ => 0)).
      intros l _. destruct (l =? j)%nat; cases; lra.
    - set (any g := some n (fun j => loses (exact g j) (bits P))).
      assert (Any : forall g j, (j < n)%nat -> loses (exact g j) (bits P) = true -> any g = true).
      { intros g j Hj L. destruct (any g) eqn:S; [easy|]. now rewrite (proj1 (some_false _ _) S j Hj) in L. }
      pose proof (noises_move _ _ _ (noises E) (fun g => Row g _ (Any g))) as N.
      replace (total (fun g => _ + _) _) with (total misread (noises E) * size / u + IZR lost * size) in N.
      2: { unfold lost. clear. induction (noises E); simpl; [lra|]. rewrite <- IHl, plus_IZR. unfold weighed.
           rewrite sum_scale. fold size. unfold any, exact. lra. }
      pose proof (Row (centre E) _ (fun j _ L => L)) as C.
      unfold leeway in *. cbn [radius noises]. rewrite !total_map.
      set (ceiling := weighed n (fun j => up (carried j + all) (bits P)) v).
      assert (Up : weighed n carried v + IZR all * size <= u * ceiling).
      { unfold ceiling, weighed, size. one_sum. apply sum_le. intros j _.
        pose proof (up_ge (carried j + all) _ Bits) as U. rewrite plus_IZR in U. pose proof (Rabs_pos (v j)). nra. }
      assert (weighed m (radius E) w + total misread (noises E) * size / u + misread (centre E) * size / u <= ceiling).
      { apply Rmult_le_reg_l with u; [easy|]. rewrite All in Up. field_simplify; lra. }
      replace (weighed n (fun j => (_ + _)%Z) v)
        with (ceiling + IZR lost * size + weighed n (fun j => b2z (loses (exact (centre E) j) (bits P))) v).
      2: { unfold ceiling, weighed, size. one_sum. apply sum_ext. intros. rewrite !plus_IZR. unfold exact. lra. }
      unfold exact in *. rewrite abs_le in *. lra.
  Qed.

  Theorem gradient_encloses symbols G X s r : lies_in P G X s ->
    encloses (dimension P) (gradient P symbols G X r) (st s) (row_value P G (se s (depth P)) r * u).
  Proof.
    intros L. set (value := _ * u).
    assert (Step : forall k E, (k <= depth P)%nat -> encloses (width P k) E (se s k) value ->
                     encloses (fan_in P k) (through_layer P symbols X k E) (entering s k) value).
    { intros k E Hk H. apply weights_enclose with (sw s k); [easy|intros; now apply L|].
      apply spawn_encloses, slopes_enclose with (slope s k) (se s k); [|easy]. intros i Hi. split; now apply L. }
    assert (All : forall k E, (k <= depth P)%nat -> encloses (width P k) E (se s k) value ->
                    encloses (dimension P) (pull_back P symbols X k E) (st s) value).
    { induction k; intros E Hk H%Step; auto. apply IHk; [lia|easy]. }
    apply All; [easy|]. split; [intros; simpl; lra|]. unfold leeway, weighed, inner, value, row_value. simpl.
    unfold memo.
    rewrite Rplus_0_l. one_sum. apply sum_abs_le. intros. autorewrite with real. apply abs_le. lra.
  Qed.
End Soundness.

(** An enclosure holds a gradient centre + delta that gives the value. *)
Definition deviates (n : nat) (E : enclosure) (delta : vector) : Prop :=
  forall y, Rabs (sum n (fun i => delta i * y i)) <= leeway n E y.

Lemma enclosed_gradient n E v value : encloses n E v value ->
  exists delta, deviates n E delta /\ value = sum n (fun i => (IZR (centre E i) + delta i) * v i).
Proof.
  intros [R H]. set (sign x := if Rle_dec 0 x then 1 else -1).
  assert (Sign : forall x y, sign x * x = Rabs x /\ Rabs (sign x * y) = Rabs y) by (intros; unfold sign; cases; lra).
  assert (exists far, deviates n E far /\ sum n (fun i => far i * v i) = leeway n E v) as (far & D & F).
  { unfold deviates, leeway. clear H. induction (noises E) as [|g l (far & D & F)]; simpl.
    - exists (fun i => IZR (radius E i) * sign (v i)). split; [intros y|]; rewrite Rplus_0_l.
      + apply sum_abs_le. intros i Hi%R. rewrite Rmult_assoc, Rabs_mult, (Rabs_pos_eq _ Hi), (proj2 (Sign _ _)). lra.
      + apply sum_ext. intros. now rewrite Rmult_assoc, (proj1 (Sign _ 0)).
    - exists (fun i => sign (inner n g v) * IZR (g i) + far i).
      assert (S : forall c y, sum n (fun i => (c * IZR (g i) + far i) * y i)
        = c * inner n g y + sum n (fun i => far i * y i))
        by (intros; unfold inner; one_sum; apply sum_ext; intros; lra).
      split; [intros y|]; rewrite S.
      + eapply Rle_trans; [apply Rabs_triang|]. rewrite (proj2 (Sign _ _)). specialize (D y). lra.
      + rewrite (proj1 (Sign _ 0)). lra. }
  assert (exists l, Rabs l <= 1 /\ value - inner n (centre E) v = l * leeway n E v) as (l & Hl & V).
  { apply abs_le in H. destruct (Req_dec (leeway n E v) 0); [exists 0; cases; lra|].
    exists ((value - inner n (centre E) v) / leeway n E v).
    assert (Q : value - inner n (centre E) v = (value - inner n (centre E) v) / leeway n E v * leeway n E v)
      by now field.
    split; [apply abs_le; assert (0 < leeway n E v) by lra; split; nra|easy]. }
  exists (fun i => l * far i). split.
  - intros y. rewrite (sum_ext n _ (fun i => l * (far i * y i))), sum_scale, <- Rmult_1_l by (intros; lra).
    now apply abs_mul_le.
  - replace value with (inner n (centre E) v + l * leeway n E v) by lra. rewrite <- F. unfold inner. one_sum.
    apply sum_ext. intros; lra.
Qed.

Lemma deviation_spread n E delta i : deviates n E delta -> (i < n)%nat -> Rabs (delta i) <= IZR (spread E i).
Proof.
  intros D Hi. specialize (D (set (fun _ => 0) i 1)). unfold leeway, weighed, set in D.
  rewrite !(sum_single n _ i Hi), Nat.eqb_refl, Rabs_R1, !Rmult_1_r in D
    by (intros ? _ ->%Nat.eqb_neq; rewrite ?Rabs_R0; lra).
  eapply Rle_trans; [apply D|]. unfold spread. autorewrite with real. apply Rplus_le_compat_r, total_le. intros g.
  rewrite (inner_single n _ _ i Hi), Nat.eqb_refl, Rmult_1_r, abs_IZR; [lra|]. intros ? ->%Nat.eqb_neq. lra.
Qed.
