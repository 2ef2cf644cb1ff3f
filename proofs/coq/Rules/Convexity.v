(** Convex functions of vectors, and their maxima over the cube and over the ball of the 1 norm. *)

From Lip Require Export Base.Problem.

(** N reads the first n entries only, and its sublevel sets are convex. *)
Definition convex (n : nat) (N : vector -> R) : Prop :=
  forall u v w l b, 0 <= l <= 1 -> (forall i, (i < n)%nat -> w i = l * u i + (1 - l) * v i) ->
    N u <= b -> N v <= b -> N w <= b.

Lemma convex_ext n N u w b : convex n N -> (forall i, (i < n)%nat -> w i = u i) -> N u <= b -> N w <= b.
Proof. intros C H ?. apply (C u u w 1); auto; [lra|]. intros i ->%H. lra. Qed.

Lemma abs_mix l u v : 0 <= l <= 1 -> Rabs (l * u + (1 - l) * v) <= l * Rabs u + (1 - l) * Rabs v.
Proof. cases; nra. Qed.

Lemma norm_convex kind n : convex n (norm kind n).
Proof.
  intros u v w l b Hl H. destruct kind.
  - rewrite !norm_inf_le. intros [? U] [_ V]. split; [easy|]. intros i Hi. rewrite H by easy.
    specialize (U i Hi). specialize (V i Hi). pose proof (abs_mix l (u i) (v i) Hl). nra.
  - rewrite !norm_two_le. intros [? U] [_ V]. split; [easy|].
    apply Rle_trans with (l * sum n (fun i => u i * u i) + (1 - l) * sum n (fun i => v i * v i)); [|nra].
    one_sum. apply sum_le. intros i ->%H.
    assert (0 <= l * (1 - l) * (u i - v i)²) by (apply Rmult_le_pos; [nra|apply Rle_0_sqr]). unfold Rsqr in *. lra.
  - intros U V. apply Rle_trans with (l * norm L1 n u + (1 - l) * norm L1 n v); [|nra].
    simpl. one_sum. apply sum_le. intros i ->%H. now apply abs_mix.
Qed.

Lemma norm_dominated kind n c u v : 0 <= c -> (forall i, (i < n)%nat -> Rabs (u i) <= c * Rabs (v i)) ->
  norm kind n u <= c * norm kind n v.
Proof.
  intros Hc H. pose proof (norm_nonneg kind n v). destruct kind.
  - apply norm_inf_le. split; [nra|]. intros i Hi. specialize (H i Hi). pose proof (norm_entry Linf n v i Hi). nra.
  - apply norm_two_le. split; [nra|]. destruct (proj1 (norm_two_le n v _) (Rle_refl _)).
    apply Rle_trans with (c * c * sum n (fun i => v i * v i)); [|nra]. one_sum. apply sum_le. intros i Hi%H.
    revert Hi. cases; nra.
  - simpl. one_sum. now apply sum_le.
Qed.

Lemma norm_monotone kind n u v : (forall i, (i < n)%nat -> Rabs (u i) <= Rabs (v i)) -> norm kind n u <= norm kind n v.
Proof. intros H. rewrite <- Rmult_1_l. apply norm_dominated; [lra|]. intros i ?%H. lra. Qed.

Lemma norm_scaled kind n c u v : 0 <= c -> (forall i, (i < n)%nat -> u i = c * v i) ->
  norm kind n u <= c * norm kind n v.
Proof. intros Hc H. apply norm_dominated; [easy|]. intros i ->%H. cases; nra. Qed.

Lemma norm_single kind x : norm kind 1 x = Rabs (x O).
Proof.
  destruct kind; simpl; rewrite ?Rplus_0_l; [cases; lra|apply sqrt_Rsqr_abs|easy].
Qed.

Lemma convex_side n N t i b : convex n N -> Rabs (t i) <= 1 ->
  N (set t i 1) <= b -> N (set t i (-1)) <= b -> N t <= b.
Proof.
  intros C H%abs_le. apply (C _ _ _ ((1 + t i) / 2)); [lra|]. intros j _. unfold set.
  destruct (Nat.eqb_spec j i) as [->|]; lra.
Qed.

Definition axis (i : nat) (c : R) : vector := set (fun _ => 0) i c.

Lemma convex_cross n N b : convex n N -> (0 < n)%nat ->
  (forall i, (i < n)%nat -> N (axis i 1) <= b /\ N (axis i (-1)) <= b) -> forall t, norm L1 n t <= 1 -> N t <= b.
Proof.
  intros C Hn V.
  assert (A : forall i c, (i < n)%nat -> Rabs c <= 1 -> N (axis i c) <= b).
  { intros i c [? ?]%V ?%abs_le. apply (C (axis i 1) (axis i (-1)) _ ((1 + c) / 2)); auto; [lra|].
    intros j _. unfold axis, set. destruct (j =? i)%nat; lra. }
  enough (G : forall m t, (m <= n)%nat -> (forall i, (m <= i < n)%nat -> t i = 0) -> norm L1 m t <= 1 -> N t <= b)
    by (intros t; apply (G n); lia).
  induction m; intros t Hm Z Ht; simpl in Ht.
  - apply (convex_ext n N (axis 0 0)); [easy| |apply A; [easy|cases; lra]].
    intros i ?. rewrite Z by lia. unfold axis, set. now destruct (i =? 0)%nat.
  - pose proof (magnitudes_nonneg m t). pose proof (Rabs_pos (t m)). set (l := sum m _) in *.
    (* t = l u + (1 - l) (c e_m), where u is the rest of t, normalised. *)
    assert (Div : forall x y, Rabs x <= y -> x = y * (x / y) /\ Rabs (x / y) * y <= Rabs x /\ (y = 0 -> x / y = 0)).
    { intros x y Hx. destruct (Req_dec y 0) as [->|Y].
      - replace x with 0 by (revert Hx; cases; lra). unfold Rdiv. rewrite Rmult_0_l. cases; lra.
      - assert (E : x = y * (x / y)) by now field. revert E Hx. generalize (x / y). intros. cases; nra. }
    assert (T : forall i, (i < m)%nat -> Rabs (t i) <= l) by (intros; now apply (norm_entry L1)).
    destruct (Div (t m) (1 - l)) as (D1 & D2 & D3); [lra|].
    apply (C (fun i => if (i <? m)%nat then t i / l else 0) (axis m (t m / (1 - l))) t l); [lra|..].
    + intros i Hi. unfold axis, set. destruct (Nat.ltb_spec i m), (Nat.eqb_spec i m) as [->|]; try lia; try lra.
      * destruct (Div (t i) l); auto; lra.
      * rewrite Z by lia. lra.
    + apply IHm; [lia|intros i ?; destruct (Nat.ltb_spec i m); easy || lia|]. simpl.
      destruct (Req_dec l 0) as [L|L].
      * rewrite sum_zero; [lra|]. intros i Hi. destruct (Div _ _ (T i Hi)) as (_ & _ & ->); auto.
        destruct (i <? m)%nat; apply Rabs_R0.
      * apply Rmult_le_reg_r with l; [lra|]. rewrite <- sum_scale_r, Rmult_1_l. apply sum_le.
        intros i Hi. rewrite (proj2 (Nat.ltb_lt _ _) Hi). now apply Div, T.
    + apply A; [lia|]. destruct (Req_dec (1 - l) 0) as [->%D3|]; [rewrite Rabs_R0; lra|nra].
Qed.

Lemma row_value_linear P G a b u v w r : (forall i, (i < width P (depth P))%nat -> w i = a * u i + b * v i) ->
  row_value P G w r = a * row_value P G u r + b * row_value P G v r.
Proof. intros H. unfold row_value. one_sum. apply sum_ext. intros i ->%H. lra. Qed.

Lemma goal_convex P G : convex (width P (depth P)) (goal_value P G).
Proof.
  intros u v w l b Hl H. pose proof (fun r => row_value_linear P G _ _ _ _ _ r H) as E.
  unfold goal_value. destruct (count G =? 1)%nat; [rewrite E; nra|]. now apply norm_convex with l.
Qed.

Lemma goal_norm P G e : goal_value P G e <= norm (norm_out P) (count G) (row_value P G e).
Proof. unfold goal_value. destruct (Nat.eqb_spec (count G) 1) as [->|]; [rewrite norm_single; apply Rle_abs|lra]. Qed.
