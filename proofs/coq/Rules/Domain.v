(** The box is a cell, so the mean value inequality holds between any two of its points. *)

From Lip Require Export Rules.Cells.

Definition strictly_within (ends : interval) (v : R) : Prop :=
  match fst ends with Some l => Q2R l < v | None => True end /\ match snd ends with Some h => v < Q2R h | None =>
    True end.

Definition is_point (ends : interval) : bool := match ends with (Some l, Some h) => Qeq_bool l h | _ => false end.

Definition inner_point (ends : interval) : R :=
  match ends with
  | (Some l, Some h) => (Q2R l + Q2R h) / 2
  | (Some l, None) => Q2R l + 1
  | (None, Some h) => Q2R h - 1
  | (None, None) => 0
  end.

Lemma inner_point_within ends v : within ends v -> is_point ends = false -> strictly_within ends (inner_point ends).
Proof.
  destruct ends as [[l|] [h|]]; unfold within, strictly_within; simpl; try destruct (qeq_spec l h); intros; try easy;
    split; auto; lra.
Qed.

Lemma point_unique ends u v : is_point ends = true -> within ends u -> within ends v -> u - v = 0.
Proof. destruct ends as [[l|] [h|]]; try easy. unfold within. simpl. destruct (qeq_spec l h); [lra|easy]. Qed.

Lemma within_mix ends l p q : 0 <= l <= 1 -> within ends p -> within ends q -> within ends (l * p + (1 - l) * q).
Proof. destruct ends as [[lo|] [hi|]]; unfold within; simpl; intros ? [] []; split; auto; nra. Qed.

Lemma strictly_room ends v d : strictly_within ends v -> exists h, 0 < h /\ forall s, 0 <= s <= h ->
  within ends (v + s * d).
Proof.
  intros [L H]. assert (exists r, 0 < r /\ forall e, - r <= e <= r -> within ends (v + e)) as (r & ? & W).
  { destruct ends as [[lo|] [hi|]]; unfold within; simpl in *;
      [exists (Rmin (v - Q2R lo) (Q2R hi - v))|exists (v - Q2R lo)|exists (Q2R hi - v)|exists 1];
      repeat split; auto; cases; lra. }
  pose proof (Rabs_pos d). exists (r / (Rabs d + 1)). assert (E : r / (Rabs d + 1) * (Rabs d + 1) = r) by (field; lra).
  split; [nra|]. intros s ?. apply W. revert E H2. generalize (r / (Rabs d + 1)). intros. cases; nra.
Qed.

Theorem box_cell P mobile (y : vector) :
  (forall i, (i < width P 0)%nat -> within (box P i) (y i)) ->
    (forall i, mobile i = true -> is_point (box P i) = false) ->
  cell mobile (fun p => (forall i, (i < width P 0)%nat -> within (box P i) (p i)) /\ allowed mobile (minus p y)).
Proof.
  intros Y M. unfold allowed, minus. split.
  - intros l p q Hl [Wp Ap] [Wq Aq]. split; [intros; apply within_mix; auto|].
    intros i F. specialize (Ap i F). specialize (Aq i F). unfold mix. nra.
  - intros p q [_ Ap] [_ Aq] i F. specialize (Ap i F). specialize (Aq i F). unfold minus. lra.
  - set (c i := if mobile i then inner_point (box P i) else y i).
    assert (Room : forall d n, allowed mobile d -> (n <= width P 0)%nat ->
              exists h, 0 < h /\ forall s i, 0 <= s <= h -> (i < n)%nat -> within (box P i) (c i + s * d i)).
    { intros d n A. induction n; intros Hn; [exists 1; split; [lra|lia]|]. destruct IHn as (h & ? & W); [lia|].
      assert (exists g, 0 < g /\ forall s, 0 <= s <= g -> within (box P n) (c n + s * d n)) as (g & ? & V).
      { unfold c. destruct (mobile n) eqn:F; [apply strictly_room, inner_point_within with (y n); auto|].
        exists 1. split; [lra|]. intros. rewrite A, Rmult_0_r, Rplus_0_r; auto. }
      exists (Rmin h g). split; [cases; lra|]. intros s i ? ?.
      destruct (Nat.eq_dec i n) as [->|]; [apply V|apply W; [|lia]]; cases; lra. }
    exists c. split; [split|].
    + destruct (Room (fun _ => 0) (width P 0)) as (h & ? & W); [easy..|]. intros i Hi.
      replace (c i) with (c i + 0 * 0) by lra. apply W; [lra|easy].
    + intros i F. unfold c. rewrite F. lra.
    + intros d A. destruct (Room d (width P 0)) as (h & ? & W); [easy..|]. exists h. repeat (split; [easy|]). split.
      * intros. apply W; [lra|easy].
      * intros i F. unfold move, c. rewrite F, (A i F). lra.
Qed.
