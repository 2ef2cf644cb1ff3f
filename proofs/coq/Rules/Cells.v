(** From a bound on the tangents at generic points to a bound between any two points.

    No derivative is taken. A cell is a convex part of the domain with an interior point. Cutting a cell at a
    kink gives two cells, and a bound between the points of each gives one for their union. After all cuts the
    network is affine on the cell, and the interior point is generic. *)

From Coq Require Import Classical_Prop.
From Lip Require Export Rules.Points Rules.Convexity.

Definition move (p : vector) (h : R) (d : vector) : vector := fun i => p i + h * d i.
Definition mix (l : R) (p q : vector) : vector := fun i => l * p i + (1 - l) * q i.

Lemma same_point (K : vector -> Prop) p q : K p -> (forall i, p i = q i) -> K q.
Proof. now intros ? <-%functional_extensionality. Qed.

Lemma small_share a b : 0 < b -> exists l, 0 < l <= 1 /\ 0 < l * a + (1 - l) * b.
Proof.
  intros. destruct (Rlt_dec 0 a); [exists 1; lra|]. exists (b / (b - a) / 2).
  assert (b / (b - a) * (b - a) = b) by (field; lra). nra.
Qed.

Section Cells.
  Variables (P : problem) (b : nat -> vector) (mobile : nat -> bool).
  Hypothesis WF : well_formed P.

  Definition allowed (d : vector) : Prop := forall i, mobile i = false -> d i = 0.
  Definition interior (K : vector -> Prop) c : Prop := K c /\ forall d, allowed d -> exists h, 0 < h /\ K (move c h d).

  Record cell (K : vector -> Prop) : Prop := {
    cell_convex : forall l p q, 0 <= l <= 1 -> K p -> K q -> K (mix l p q);
    cell_allowed : forall p q, K p -> K q -> allowed (minus q p);
    cell_interior : exists c, interior K c }.

  Definition affine_on (K : vector -> Prop) (g : vector -> R) : Prop :=
    forall l p q, 0 <= l <= 1 -> K p -> K q -> g (mix l p q) = l * g p + (1 - l) * g q.

  Definition one_sign (K : vector -> Prop) (g : vector -> R) : Prop :=
    (forall p, K p -> 0 <= g p) \/ (forall p, K p -> g p <= 0).

  Lemma half_cell K g q : cell K -> affine_on K g -> K q -> 0 < g q -> cell (fun p => K p /\ 0 <= g p).
  Proof.
    intros [Cv Al (c & Kc & In)] A Kq Gq. split.
    - intros l p p' Hl [] []. split; auto. rewrite A; auto. nra.
    - intros p p' [] []. auto.
    - destruct (small_share (g c) _ Gq) as (l & Hl & G). rewrite <- A in G by (auto; lra).
      assert (K1 : K (mix l c q)) by (apply Cv; auto; lra).
      exists (mix l c q). split; [split; [easy|lra]|]. intros d (h & Hh & Kd)%In.
      assert (K2 : K (mix l (move c h d) q)) by (apply Cv; auto; lra).
      destruct (small_share (g (mix l (move c h d) q)) _ G) as (m & Hm & G'). rewrite <- A in G' by (auto; lra).
      exists (m * (l * h)). split; [repeat apply Rmult_lt_0_compat; lra|].
      apply (same_point (fun p => K p /\ 0 <= g p) (mix m (mix l (move c h d) q) (mix l c q))).
      + split; [apply Cv; auto|]; lra.
      + intros i. unfold mix, move. lra.
  Qed.

  (** Each of the first k layers keeps its signs on K. *)
  Definition settled (K : vector -> Prop) (k : nat) : Prop :=
    forall l i, (l < k)%nat -> is_unit P l i -> relu P l i = true -> one_sign K (fun p => values P b p l i).

  Definition follows (K : vector -> Prop) (c : vector) (k i : nat) : Prop :=
    forall p q, K p -> K q -> values P b q k i - values P b p k i = tangent P (values P b c) (minus q p) k i.

  Lemma kink_is_still K c k i d : interior K c -> is_unit P k i -> follows K c k i ->
    one_sign K (fun p => values P b p k i) -> values P b c k i = 0 -> allowed d -> tangent P (values P b c) d k i = 0.
  Proof.
    intros [Kc In] U F S Z Ad. destruct (In d Ad) as (h & ? & K1).
    destruct (In (fun i => - d i)) as (h' & ? & K2); [intros j ->%Ad; lra|].
    pose proof (F _ _ Kc K1) as E1. pose proof (F _ _ Kc K2) as E2.
    rewrite (tangent_scale P _ h d) in E1 by (auto; unfold minus, move; intros; lra).
    rewrite (tangent_scale P _ (- h') d) in E2 by (auto; unfold minus, move; intros; lra).
    destruct S as [S|S]; pose proof (S _ K1); pose proof (S _ K2); nra.
  Qed.

  Lemma settled_follows K c : cell K -> interior K c -> forall k i, settled K k -> is_unit P k i -> follows K c k i.
  Proof.
    intros C In. induction k; intros i St U p q Kp Kq; [easy|]. simpl.
    match goal with |- dot ?r ?u + _ - (dot _ ?v + _) = _ => transitivity (1 * dot r u + -1 * dot r v) end; [lra|].
    rewrite <- dot_linear. apply weight_ext; auto. intros j Uj%(unit_before _ _ _ _ U).
    assert (F : follows K c k j) by (apply IHk; auto; intros l ? ?; apply St; lia).
    pose proof (F p q Kp Kq). unfold activate, slope_at. destruct (relu P k j) eqn:R; [|lra].
    assert (S : one_sign K (fun p => values P b p k j)) by (apply St; auto).
    pose proof (fun Z => kink_is_still K c k j _ In Uj F S Z (cell_allowed K C p q Kp Kq)).
    destruct S as [S|S]; pose proof (S p Kp); pose proof (S q Kq); pose proof (S c (proj1 In));
      destruct (Rlt_dec _ _); cases; lra.
  Qed.

  Lemma settled_affine K k i : cell K -> settled K k -> is_unit P k i -> affine_on K (fun p => values P b p k i).
  Proof.
    intros C St U l p q Hl Kp Kq. destruct (cell_interior K C) as [c In].
    pose proof (settled_follows K c C In k i St U) as F. pose proof (F q p Kq Kp).
    specialize (F q (mix l p q) Kq (cell_convex K C l p q Hl Kp Kq)).
    rewrite (tangent_scale P _ l (minus p q)) in F by (auto; unfold minus, mix; intros; lra). nra.
  Qed.

  (** The bound to be proved, for the points of the line through x along d. *)
  Variables (x d : vector) (N : vector -> R) (bound : R).
  Hypothesis Convex : convex (width P (depth P)) N.

  Let secant (r s : R) : vector :=
    fun i => (values P b (move x s d) (depth P) i - values P b (move x r d) (depth P) i) / (s - r).

  Let good (K : vector -> Prop) : Prop := forall r s, r < s -> K (move x r d) -> K (move x s d) ->
    N (secant r s) <= bound.

  Lemma crossing K g r s : cell K -> affine_on K g -> r < s -> K (move x r d) -> K (move x s d) ->
    g (move x r d) * g (move x s d) < 0 -> exists m, r < m < s /\ K (move x m d) /\ g (move x m d) = 0.
  Proof.
    intros C A ? Kr Ks G. set (u := g (move x r d)) in *. set (v := g (move x s d)) in *.
    assert (E : v / (v - u) * (v - u) = v) by (field; nra). set (l := v / (v - u)) in *.
    assert (Signs : u < 0 < v \/ v < 0 < u) by (destruct (Rtotal_order 0 v) as [|[<-|]]; [left|lra|right]; split; nra).
    assert (0 < l < 1) by (clearbody l u v; clear G; destruct Signs; split; nra).
    exists (l * r + (1 - l) * s). split; [nra|].
    replace (move x _ d) with (mix l (move x r d) (move x s d)) by (extensionality i; unfold mix, move; lra).
    split; [apply C|rewrite A; fold u v]; auto; lra.
  Qed.

  Lemma cut K g : cell K -> affine_on K g ->
    (forall K', cell K' -> (forall p, K' p -> K p) -> one_sign K' g -> good K') -> good K.
  Proof.
    intros C A H.
    destruct (classic (exists p, K p /\ 0 < g p)) as [(p & Kp & Gp)|No].
    2: { apply H; auto. right. intros p ?. apply Rnot_lt_le. eauto. }
    destruct (classic (exists q, K q /\ g q < 0)) as [(q & Kq & Gq)|No].
    2: { apply H; auto. left. intros q ?. apply Rnot_lt_le. eauto. }
    assert (Above : good (fun p => K p /\ 0 <= g p)) by (apply H; [now apply half_cell with p|easy|now left]).
    assert (Below : good (fun p => K p /\ 0 <= - g p)).
    { apply H; [apply (half_cell K (fun p => - g p) q); auto; [|lra]|easy|right; intros ? []; lra].
      intros l u v ? ? ?. rewrite A; auto; lra. }
    assert (Same : forall r s, r < s -> K (move x r d) -> K (move x s d) ->
                     0 <= g (move x r d) * g (move x s d) -> N (secant r s) <= bound).
    { intros r s ? ? ? ?. destruct (Rle_dec 0 (g (move x r d) + g (move x s d))); [apply Above|apply Below]; auto;
        split; auto; nra. }
    intros r s Hrs Kr Ks. destruct (Rle_lt_dec 0 (g (move x r d) * g (move x s d))) as [|G]; [auto|].
    destruct (crossing K g r s) as (m & Hm & Km & Z); auto.
    apply (Convex (secant r m) (secant m s) _ ((m - r) / (s - r))); try (apply Same; auto; rewrite ?Z; lra).
    - assert ((m - r) / (s - r) * (s - r) = m - r) by (field; lra). nra.
    - intros i _. unfold secant. field. lra.
  Qed.

  Lemma one_sign_part (K K' : vector -> Prop) g : (forall p, K' p -> K p) -> one_sign K g -> one_sign K' g.
  Proof. unfold one_sign. intuition. Qed.

  Lemma settle_layer k n : (k <= depth P)%nat -> (n <= width P k)%nat -> forall K, cell K -> settled K k ->
    (forall K', cell K' -> (forall p, K' p -> K p) ->
       (forall i, (i < n)%nat -> one_sign K' (fun p => values P b p k i)) -> good K') -> good K.
  Proof.
    intros Hk. induction n; intros Hn K C St H; [apply H; auto; lia|].
    apply (cut K (fun p => values P b p k n) C); [now apply settled_affine|]. intros K1 C1 Sub1 S1.
    apply IHn; [lia|easy|intros l i ? ? ?; eapply one_sign_part; eauto|]. intros K2 C2 Sub2 S2.
    apply H; auto. intros i ?. destruct (Nat.eq_dec i n) as [->|]; [now apply one_sign_part with K1|apply S2; lia].
  Qed.

  Lemma settle K k : cell K -> (k <= depth P)%nat ->
    (forall K', cell K' -> (forall p, K' p -> K p) -> settled K' k -> good K') -> good K.
  Proof.
    intros C. induction k; intros Hk H; [now apply H|]. apply IHk; [lia|]. intros K1 C1 Sub1 S1.
    apply (settle_layer k (width P k)); auto; [lia|]. intros K2 C2 Sub2 S2. apply H; auto.
    intros l i ? U ?. destruct (Nat.eq_dec l k) as [->|]; [apply S2, U|]. apply one_sign_part with K1; auto.
    apply S1; auto; lia.
  Qed.

  Theorem mean_value K : cell K -> (forall t, allowed (input_tangent P t)) -> K x -> K (move x 1 d) ->
    (forall c, K c -> generic P (values P b c) -> N (tangent P (values P b c) d (depth P)) <= bound) ->
    N (minus (values P b (move x 1 d) (depth P)) (values P b x (depth P))) <= bound.
  Proof.
    intros C T Kx Ky H. assert (X : move x 0 d = x) by (extensionality i; unfold move; lra).
    apply (convex_ext _ _ (secant 0 1) _ _ Convex); [intros; unfold secant, minus; rewrite X; field|].
    apply (settle K (depth P)); rewrite ?X; auto; [|lra]. intros K' C' Sub St r s ? Kr Ks.
    destruct (cell_interior K' C') as [c In].
    assert (F : forall k i, is_unit P k i -> follows K' c k i).
    { intros k i U. apply settled_follows; auto. intros l j ?. apply St. destruct U; lia. }
    apply (convex_ext _ _ (tangent P (values P b c) d (depth P)) _ _ Convex).
    - intros i Hi. assert (U : is_unit P (depth P) i) by now split. unfold secant.
      rewrite F, (tangent_scale P _ (s - r) d) by (auto; unfold minus, move; intros; lra). field. lra.
    - apply H; [apply Sub, In|]. intros k i t U R Z. apply (kink_is_still K'); auto. apply St; auto.
      destruct U, (Nat.eq_dec k (depth P)) as [->|]; [now rewrite outputs_straight in R|lia].
  Qed.
End Cells.
